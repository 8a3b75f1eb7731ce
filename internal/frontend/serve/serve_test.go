package serve_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/client"
)

type obj = client.Object

func start(t testing.TB, flags ...string) (*kit.World, *client.Client) {
	w := kit.NewWorld(t, kit.Self())
	return w, client.Start(t, w.Command(append([]string{"serve"}, flags...)...))
}

func sh(script string, args ...string) obj {
	return obj{"argv": append([]string{"sh", "-c", script, "sh"}, args...)}
}

func TestADirectoryIsGrantedAndRemovedUnderARunningCommand(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := kit.NewWorld(t, user)
		c := client.Start(t, w.Command("serve"))
		file := w.Outside + "/file"
		id := c.Call("command/start", sh(`while read -r _; do touch "$1" 2>/dev/null; printf $?; done`, file)).Get("result.processId")
		try := func(status string) {
			t.Helper()
			c.Call("command/input", obj{"processId": id, "data": "\n"})
			c.Await("method", "command/output").Want(t, "params.data", status)
			write := c.Call("fs/write", obj{"path": file, "content": "text"})
			if (write.Get("error") == "") != (status == "0") {
				t.Fatalf("touch gave %s, but fs/write %s", status, write)
			}
		}
		try("1")
		c.Await("method", "policy/denied").Want(t, "params.hint", "~usher add-dir "+w.Outside)
		added := c.Call("dirs/add", obj{"path": w.Outside}).Want(t, "result.message", "~In force now")
		c.Await("method", "policy/changed").Want(t, "params.digest", added.Get("result.digest"))
		try("0")
		if content, _ := os.ReadFile(file); string(content) != "text" {
			t.Errorf("outside, the file holds %q", content)
		}
		c.Call("dirs/list", nil).Want(t, "result.dirs", "~"+w.Outside)
		c.Call("policy/why", obj{"access": "write", "target": file}).Want(t, "result.allowed", "true")
		c.Call("dirs/remove", obj{"path": w.Outside}).Want(t, "error", "")
		try("1")
		c.Call("fs/read", obj{"path": file}).Want(t, "error.data.hint", "~--allow-read")
	})
}

func TestALinkDoesNotLeadTheFileMethodsOut(t *testing.T) {
	w, c := start(t)
	w.Write(w.Outside+"/secret", "kept")
	c.Call("command/run", sh(`ln -s "$1" link`, w.Outside+"/secret")).Want(t, "result.exitCode", "0")
	c.Call("fs/read", obj{"path": "link"}).Want(t, "error.code", "-32000")
	c.Call("fs/write", obj{"path": "link", "content": ""}).Want(t, "error.code", "-32000")
	c.Call("dirs/add", obj{"path": w.Outside, "noSave": true})
	c.Call("fs/read", obj{"path": "link"}).Want(t, "result.content", "kept")
	c.Call("fs/write", obj{"path": "/tmp/scratch", "content": ""}).Want(t, "result.private", "true")
}

func TestHostsAreGrantedAndDenialsReported(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") }))
	defer site.Close()
	host := strings.TrimPrefix(site.URL, "http://")
	_, c := start(t)
	fetch := sh(`curl -sf --noproxy '' -x "$HTTP_PROXY" "$1"`, site.URL)
	c.Call("command/run", fetch).Want(t, "result.stdout", "")
	c.Await("method", "policy/denied").Want(t, "params.host", "127.0.0.1")
	c.Call("hosts/add", obj{"host": host}).Want(t, "error", "")
	c.Call("command/run", fetch).Want(t, "result.stdout", "reached")
	c.Call("hosts/remove", obj{"host": host}).Want(t, "error", "")
	c.Call("command/run", fetch).Want(t, "result.stdout", "")
}

func TestRun(t *testing.T) {
	w, c := start(t)
	binary := base64.StdEncoding.EncodeToString([]byte("\xff\x00"))
	c.Call("initialize", obj{"clientInfo": "any"}).Want(t, "result.protocolVersion", "1", "result.workspace", w.Workspace, "result.confined", "true")
	c.Call("fs/write", obj{"path": "sub/data", "content": binary, "encoding": "base64"}).Want(t, "result.bytes", "2")
	c.Call("fs/read", obj{"path": "sub/data"}).Want(t, "result.content", binary, "result.encoding", "base64")
	c.Call("command/run", obj{"argv": []string{"cat", "data"}, "cwd": "sub"}).Want(t, "result.stdout", binary, "result.encoding", "base64")
	c.Call("command/run", obj{"argv": []string{"sh", "-c", "cat; printf $A >&2; exit 3"}, "stdin": "in", "env": obj{"A": "b"}}).
		Want(t, "result", `{"exitCode":3,"stdout":"in","stderr":"b","truncated":false}`)
	c.Call("command/run", obj{"argv": []string{"no-such-program"}}).Want(t, "result.exitCode", "127")
	flood := c.Call("command/run", sh(`yes é | head -c 3000000`)).Want(t, "result.truncated", "true", "result.encoding", "")
	if size := len(flood.Get("result.stdout")); size != 1<<20-1 {
		t.Errorf("got %d bytes", size)
	}
}

// withDaemon leaves a process in a session of its own, which holds a lock.
const withDaemon = `(setsid flock lock sh -c 'touch held; exec sleep 600' &); sleep 600`

func TestEndingACommandEndsItsDaemons(t *testing.T) {
	w, c := start(t)
	gone := func() { c.Call("command/run", sh("flock -w 60 lock rm -f held")).Want(t, "result.exitCode", "0") }
	held := func() {
		kit.Eventually(t, "the daemon's start", func() bool { _, err := os.Stat(w.Workspace + "/held"); return err == nil })
	}
	id := c.Ask("command/run", sh(withDaemon))
	held()
	c.Send(obj{"method": "$/cancelRequest", "params": obj{"id": id}})
	c.Answer(id).Want(t, "error.code", "-32800")
	gone()

	process := c.Call("command/start", sh(withDaemon)).Get("result.processId")
	held()
	c.Call("command/signal", obj{"processId": process, "signal": "SIGKILL"})
	c.Await("method", "command/exit").Want(t, "params.exitCode", "137")
	gone()

	timed := sh(withDaemon)
	timed["timeoutMs"] = 300
	c.Call("command/run", timed).Want(t, "result.timedOut", "true")
	gone()
}

func TestInputThatIsNotReadIsBounded(t *testing.T) {
	_, c := start(t)
	id := c.Call("command/start", sh("exec sleep 600")).Get("result.processId")
	input := obj{"processId": id, "data": strings.Repeat("x", 9<<20)}
	c.Call("command/input", input).Want(t, "result", "{}")
	c.Call("command/input", input).Want(t, "error.code", "-32005")
	c.Call("command/signal", obj{"processId": id, "signal": "SIGTERM"})
	c.Await("method", "command/exit").Want(t, "params.exitCode", "143")

	id = c.Call("command/start", obj{"argv": []string{"wc", "-c"}}).Get("result.processId")
	c.Call("command/input", obj{"processId": id, "data": "abc", "close": true})
	c.Await("method", "command/output").Want(t, "params.data", "~3", "params.stream", "stdout")
}

func TestBadInputChangesNothing(t *testing.T) {
	w, c := start(t)
	w.Write(w.Workspace+"/file", "kept")
	digest := c.Call("policy/explain", nil).Get("result.digest")
	c.SendBadInput()
	for _, bad := range []struct {
		method, code, says string
		params             obj
	}{
		{"dirs/make", "-32601", "dirs/make", nil},
		{"dirs/add", "-32602", "path is required", nil},
		{"dirs/add", "-32602", "nosve", obj{"path": w.Outside, "nosve": true}},
		{"dirs/add", "-32000", "does not exist", obj{"path": "missing"}},
		{"dirs/add", "-32000", "is a file", obj{"path": "file"}},
		{"hosts/add", "-32000", "", obj{"host": "not a host"}},
		{"command/run", "-32602", "argv", obj{"argv": "ls"}},
		{"command/run", "-32602", "timeoutMs", obj{"argv": []string{"ls"}, "timeoutMs": -1}},
		{"command/run", "-32000", "missing", obj{"argv": []string{"ls"}, "cwd": "missing"}},
		{"command/input", "-32000", "no command", obj{"processId": "none"}},
		{"fs/write", "-32602", "content", obj{"path": "file"}},
		{"fs/write", "-32602", "base64", obj{"path": "file", "content": "!", "encoding": "base64"}},
		{"fs/read", "-32000", "not a regular file", obj{"path": "/dev/zero"}},
	} {
		c.Call(bad.method, bad.params).Want(t, "error.code", bad.code, "error.message", "~"+bad.says)
	}
	c.Call("policy/explain", nil).Want(t, "result.digest", digest)
	c.Call("fs/read", obj{"path": "file"}).Want(t, "result.content", "kept")
}

func TestTheEndOfInputAnswersWhatWasAsked(t *testing.T) {
	_, c := start(t)
	c.Call("command/start", sh("sleep 600"))
	var ids []int
	for i := range 100 {
		ids = append(ids, c.Ask("command/run", sh(`sleep 0.1; printf $1`, fmt.Sprint(i))))
	}
	c.CloseInput()
	for i, id := range ids {
		c.Answer(id).Want(t, "result.stdout", fmt.Sprint(i))
	}
	c.Await("method", "command/exit")
	if status := c.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

func TestASignalCancelsAndEnds(t *testing.T) {
	cmd := kit.NewWorld(t, kit.Self()).Command("serve")
	c := client.Start(t, cmd)
	id := c.Ask("command/run", sh("sleep 600"))
	c.Call("initialize", nil)
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	c.Answer(id).Want(t, "error.code", "-32800")
}

func TestUnconfinedClaimsNoGrant(t *testing.T) {
	w, c := start(t, "--unconfined")
	c.Call("dirs/add", obj{"path": w.Outside}).Want(t, "result.confined", "false", "result.message", "~Nothing is confined")
}

func TestAdditionalDirectoriesAreWritable(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	w.Write(w.Home+"/.claude/settings.json", `{"permissions":{"additionalDirectories":["`+w.Outside+`"]}}`)
	client.Start(t, w.Command("serve")).Call("fs/write", obj{"path": w.Outside + "/file", "content": ""})
	if !w.Exists(w.Outside, "file") {
		t.Error("the file was not made")
	}
}

func TestASignalEndsAServerWhoseClientDoesNotRead(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	cmd := w.Command("serve")
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	fmt.Fprintln(in, `{"id":1,"method":"command/run","params":{"argv":["seq","200000"]}}`)
	if _, err := out.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Process.Signal(syscall.SIGTERM)
	_ = cmd.Wait()
	if status := cmd.ProcessState.ExitCode(); status != 1 {
		t.Errorf("exit status %d", status)
	}
}
