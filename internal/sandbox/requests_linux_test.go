package sandbox_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/test/kit"
)

const inside = "/dev/.usher/usher "

func requests(w *kit.World, flags ...string) []sandbox.Request {
	w.T.Helper()
	var list struct {
		Version  int
		Requests []sandbox.Request
	}
	if err := json.Unmarshal([]byte(w.Must(append([]string{"requests", "--json"}, flags...)...)), &list); err != nil || list.Version != 1 {
		w.T.Fatalf("version %d: %v", list.Version, err)
	}
	return list.Requests
}

// onlyRequest waits until there is one, besides those that refused writes file.
func onlyRequest(w *kit.World, kind request.Kind, target string) sandbox.Request {
	w.T.Helper()
	var all []sandbox.Request
	kit.Eventually(w.T, "a request", func() bool {
		all = slices.DeleteFunc(requests(w), func(r sandbox.Request) bool { return r.Kind == request.Write && !r.Asked })
		return len(all) > 0
	})
	if len(all) != 1 || all[0].Kind != kind || all[0].Target != target {
		w.T.Fatalf("got %+v, want only %s %s", all, kind, target)
	}
	return all[0]
}

func fails(t *testing.T, result kit.Result, text string) {
	t.Helper()
	if contains(t, result.Stderr, text); result.Code != 1 {
		t.Errorf("exit status %d, want 1", result.Code)
	}
}

func helloServer(t *testing.T) (address, port string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	t.Cleanup(server.Close)
	address = server.Listener.Addr().String()
	return address, strings.TrimPrefix(address, "127.0.0.1:")
}

func TestACommandAsksForADirectoryAndGoesOn(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		sh, other := w.Shell(), w.Shell()
		output, ok := sh.Try(inside + "add-dir ../outside --reason 'to build' 2>&1")
		if contains(t, output, "nobody is attached"); ok {
			t.Error("it exited 0 with no grant")
		}
		sh.Must("(" + inside + "add-dir ../outside --wait 1m --reason other && touch ../outside/made) & asking=$!")
		kit.Eventually(t, "the two to merge", func() bool { return onlyRequest(w, request.Write, w.Outside).Count == 2 })
		r := onlyRequest(w, request.Write, w.Outside)
		if r.Reason != "to build" {
			t.Errorf("the reason became %q", r.Reason)
		}
		sh.MustNot(inside + "approve " + r.ID)
		sh.MustNot("touch ../outside/early")
		contains(t, w.Must("approve", r.ID), "In force now")
		sh.Must("wait $asking && " + inside + "add-dir ../outside")
		if !w.Exists(w.Outside, "made") {
			t.Error("the command did not go on")
		}
		other.MustNot("touch ../outside/other")
		fails(t, w.Run("approve", r.ID), "no request")
		fails(t, w.Run("deny", "x"), "no request")

		docs := w.Mkdir(w.Root, "docs")
		w.Write(docs+"/page", "text")
		sh.Must(inside + "add-dir --read-only ../docs --wait 1m 2>/dev/null & asking=$!")
		denied := onlyRequest(w, request.Read, docs)
		w.Must("deny", denied.ID)
		sh.Must("! wait $asking && ! cat ../docs/page && ! " + inside + "add-dir --read-only ../docs")
		if again := onlyRequest(w, request.Read, docs); again.ID == denied.ID {
			t.Error("an id was used again")
		} else {
			w.Must("approve", again.ID, "--save")
		}
		sh.Must("cat ../docs/page && ! touch ../docs/page")
		w.Must("run", "--", "sh", "-c", "cat ../docs/page && ! touch ../docs/page ../outside/later")
		w.Must("remove-dir", docs)
		sh.MustNot("cat ../docs/page")

		// A grant by any other way answers it too, and the end of a sandbox drops it.
		sh.Must(inside + "add-dir ../docs --wait 1m & asking=$!")
		onlyRequest(w, request.Write, docs)
		w.Must("add-dir", "--no-save", docs)
		sh.Must("wait $asking; ! " + inside + "allow-host late.example")
		r = onlyRequest(w, request.Host, "late.example")
		sh.End()
		fails(t, w.Run("approve", r.ID), "no request")
	})
}

func TestWhatIsApprovedIsTheTargetThatWasShown(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	shown, secret := w.Mkdir(w.Root, "shown"), w.Mkdir(w.Root, "secret")
	sh := w.Shell()
	sh.Must("ln -s ../shown link; ! " + inside + "add-dir link && ln -sfn ../secret link")
	w.Must("approve", onlyRequest(w, request.Write, shown).ID, "--save")
	sh.Must("touch ../shown/f && ! touch ../secret/f && ! " + inside + "add-dir ../outside")

	r := onlyRequest(w, request.Write, w.Outside)
	if err := os.Remove(w.Outside); err != nil {
		t.Fatal(err)
	}
	w.Symlink(secret, w.Outside)
	fails(t, w.Run("approve", r.ID, "--save"), "not what was asked for")
	sh.MustNot("touch ../secret/f")
	if strings.Contains(w.Must("add-dir"), secret) {
		t.Error("the link's target was saved")
	}
}

func TestSomeThingsCannotBeRequested(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	w.Mkdir(w.Home, ".ssh/keys")
	w.Mkdir(w.Home, ".config/gh")
	w.Symlink(w.Home+"/.ssh", "keys")
	w.Write(".usher/settings.json", `{"sandbox": {"network": {"deniedDomains": ["*.denied.example"]}}}`)
	sh := w.Shell("--hide", w.Mkdir(w.Outside, "hidden"))
	for args, want := range map[string]string{
		"add-dir ~/.ssh/keys": "credentials", "add-dir --read-only keys": "credentials", "add-dir ~/.config/gh": "credentials",
		"add-dir ~/.local/state/usher": "own files", "add-dir ../outside/hidden": "--hide", "add-dir .usher": "rule closes",
		"add-dir ~": "too wide", "add-dir /": "too wide", "add-dir /proc": "kernel", "add-dir ../missing": "exists", "add-dir ''": "not a path",
		"allow-host '*'": "too much", "allow-host a.denied.example": "denied", "allow-host 'a b'": "not a host",
		"publish 0": "not a port", "forward 1:2:3": "not a port",
	} {
		output, ok := sh.Try(inside + args + " --wait 1m 2>&1")
		if contains(t, output, want); ok {
			t.Errorf("%s exited 0", args)
		}
	}
	sh.MustNot(inside + `add-dir ../outside --reason "$(printf 'a\033]0;x\007\nb')"`)
	if shown := w.Must("requests") + w.Must("log"); len(requests(w)) != 1 || strings.ContainsAny(shown, "\x1b\x07") {
		t.Errorf("%q", shown)
	}
}

func TestARefusedHostFilesOneRequest(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	address, _ := helloServer(t)
	get := "curl -sf --noproxy '' http://" + address
	sh := w.Shell()
	sh.MustNot(get + " || " + get + " --proxytunnel")
	r := onlyRequest(w, request.Host, address)
	if r.Count != 2 || r.Asked {
		t.Errorf("%+v", r)
	}
	w.Must("deny", r.ID)
	if sh.MustNot(get); len(requests(w)) != 0 {
		t.Error("a host that was denied is asked for again")
	}
	sh.MustNot(inside + "allow-host " + address)
	if len(requests(w, "-C", w.Outside)) != 0 || len(requests(w, "-C", w.Outside, "--all")) != 1 {
		t.Error("--all makes no difference")
	}
	w.Must("approve", onlyRequest(w, request.Host, address).ID)
	sh.Must(get)
}

func TestAFloodOfRequestsHidesNoEarlierOne(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	sh := w.Shell()
	sh.MustNot(inside + "allow-host first.example")
	sh.Must(`curl -s -o /dev/null 'http://flood[1-200].example/' >/dev/null`)
	sh.MustNot(inside + "allow-host last.example")
	all := requests(w)
	if len(all) != request.MaxPending+2 || all[0].Target != "first.example" || all[len(all)-1].Target != "last.example" {
		t.Errorf("%d requests, from %+v", len(all), all[0])
	}
}

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
}

func TestPortsOpenAndCloseLive(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		_, server := helloServer(t)
		sh := w.Shell("--name", "first")
		sh.MustNot("curl -sf localhost:5000")
		contains(t, w.Must("forward", server+":5000"), "Forwarded", "In force now")
		sh.Must("curl -sf localhost:5000")
		w.Must("run", "--", "curl", "-sf", "localhost:5000")
		w.Must("run", "--forward", server+":5001", "--", "curl", "-sf", "localhost:5001")
		fails(t, w.Run("publish", freePort(t)+":5000"), "loop")
		w.Must("forward", "--remove", server+":5000")
		sh.MustNot("curl -sf localhost:5000")

		port := freePort(t)
		fetch := func() string {
			resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://127.0.0.1:" + port + "/page")
			if err != nil {
				return ""
			}
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			return string(body)
		}
		sh.Must("echo served > page; python3 -m http.server -b 127.0.0.1 3000 >/dev/null 2>&1 & until curl -sf localhost:3000/page; do sleep 0.1; done")
		fails(t, w.Run("publish", server+":3000"), "stop what uses it")
		sh.MustNot(inside + "publish " + port + ":3000")
		if r := onlyRequest(w, request.Port, "publish:"+port+":3000"); fetch() != "" {
			t.Error("it was published before the answer")
		} else {
			w.Must("approve", r.ID, "--save")
		}
		if listed := w.Must("publish"); fetch() != "served\n" || strings.Count(listed, "\n") != 1 {
			t.Errorf("got %q, with %s", fetch(), listed)
		}
		// A second sandbox cannot have the saved port, says so, and runs.
		second := w.Shell()
		second.Stderr.Await(t, "publish port "+port)
		fails(t, w.Run("publish", freePort(t)), "choose one with --name")
		if w.Must("publish", "--remove", port+":3000"); fetch() != "" {
			t.Error("the port is still open")
		}
	})
}
