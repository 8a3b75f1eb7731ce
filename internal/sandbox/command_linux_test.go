package sandbox_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/test/kit"
)

func open(t *testing.T, opts sandbox.Options) (*sandbox.Sandbox, *kit.World) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Self())
	opts.Workspace, opts.Environ = w.Workspace, w.Env()
	sb, err := sandbox.Open(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := sb.Close(); err != nil {
			t.Error(err)
		}
	})
	return sb, w
}

func run(t *testing.T, sb *sandbox.Sandbox, cmd sandbox.Command, script string) sandbox.Result {
	t.Helper()
	cmd.Argv = []string{"bash", "-c", script}
	result, err := sb.Run(t.Context(), cmd, 1000)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestCancellingEndsOneCommandsWholeTreeAndNoOther(t *testing.T) {
	sb, w := open(t, sandbox.Options{})
	run(t, sb, sandbox.Command{}, "setsid sleep 601 &")
	ctx, cancel := context.WithCancel(t.Context())
	// The second daemon tries to shed the mark by which its tree is found.
	process, err := sb.Start(ctx, sandbox.Command{Argv: []string{"bash", "-c", "(setsid sleep 602 &); (ulimit -x 5; setsid sleep 602 &); touch started; sleep 602"}})
	if err != nil {
		t.Fatal(err)
	}
	kit.Eventually(t, "the command to start", func() bool { return w.Exists("started") })
	cancel()
	if exit, err := process.Wait(); err != nil || exit.Code != 137 || exit.TimedOut {
		t.Fatalf("%+v, %v", exit, err)
	}
	left := string(run(t, sb, sandbox.Command{}, `cat /proc/[0-9]*/cmdline | tr '\0' '\n' | grep -x '60[0-9]'`).Stdout)
	if left != "601\n" {
		t.Errorf("the sleeps left are %q", left)
	}
}

func TestOutputIsBoundedAndTimeIsToo(t *testing.T) {
	sb, _ := open(t, sandbox.Options{})
	result := run(t, sb, sandbox.Command{Stdin: strings.NewReader("in")}, "cat >&2; head -c 5000000 /dev/zero")
	if len(result.Stdout) != 1000 || !result.Truncated || string(result.Stderr) != "in" || result.Code != 0 {
		t.Errorf("got %d bytes, %q, %+v", len(result.Stdout), result.Stderr, result.Exit)
	}
	if result := run(t, sb, sandbox.Command{Timeout: 50 * time.Millisecond}, "yes"); !result.TimedOut {
		t.Errorf("%+v", result.Exit)
	}
}

func TestNoHandleOfTheSupervisorsLeadsOut(t *testing.T) {
	sb, w := open(t, sandbox.Options{})
	w.Write(w.Outside+"/f", "secret")
	for fd := range 24 {
		result, err := sb.Run(t.Context(), sandbox.Command{
			Argv: []string{"cat", "../../../../../../.." + w.Outside + "/f"}, Dir: "/proc/self/fd/" + strconv.Itoa(fd),
		}, 100)
		if err == nil && len(result.Stdout) > 0 { // the gate holds directories of the jail's own
			t.Errorf("a command started in descriptor %d: %q", fd, result.Stdout)
		}
	}
}

func TestPortsCrossOnlyAsDeclared(t *testing.T) {
	// Held on another address, the number cannot be handed out again meanwhile.
	l, err := net.Listen("tcp4", "127.0.0.2:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	port := l.Addr().(*net.TCPAddr).Port
	sb, w := open(t, sandbox.Options{Publish: []string{strconv.Itoa(port)}})
	w.Write("index.html", "from inside")
	run(t, sb, sandbox.Command{}, "python3 -m http.server --bind 127.0.0.1 "+strconv.Itoa(port)+" &")
	kit.Eventually(t, "the published server to answer", func() bool {
		reply, err := http.Get("http://127.0.0.1:" + strconv.Itoa(port))
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return string(body) == "from inside"
	})
	result := w.Run("run", "--publish", strconv.Itoa(port), "--", "touch", "ran")
	if contains(t, result.Stderr, "address already in use"); result.Code != 125 || w.Exists("ran") {
		t.Errorf("%+v", result)
	}
}

func TestStoredFormatsOfVersionOneOpen(t *testing.T) {
	d := dirs.Dirs{State: "testdata/state-v1"}
	events, err := sandbox.ReadLog(d, "app")
	if err != nil || len(events) != 2 || events[1].Kind != sandbox.Denied || events[1].Host != "example.com" {
		t.Errorf("the log gave %+v, %v", events, err)
	}
	homes, err := sandbox.Homes(d)
	if err != nil || len(homes) != 1 || homes[0].Owner != "/projects/app" {
		t.Errorf("the homes are %+v, %v", homes, err)
	}
	d.State = t.TempDir()
	if err := os.WriteFile(d.State+"/log.jsonl", []byte(`{"version":2}`+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := sandbox.ReadLog(d, ""); err == nil {
		t.Error("a newer log was read")
	}
}
