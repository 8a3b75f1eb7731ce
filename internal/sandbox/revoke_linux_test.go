package sandbox_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"github.com/usher/usher/internal/test/kit"
)

func mustFail(t *testing.T, result kit.Result, wants ...string) {
	t.Helper()
	if result.Code != 1 {
		t.Fatalf("want exit 1, got %+v", result)
	}
	contains(t, result.Stdout+result.Stderr, wants...)
}

func TestWithoutTheGateEnforcementDoesNotWaitForStderrToBeRead(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Machine = kit.NoLandlock
		unread, stderr, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer stderr.Close()
		const room = 4096
		if _, _, errno := syscall.Syscall(syscall.SYS_FCNTL, stderr.Fd(), syscall.F_SETPIPE_SZ, room); errno != 0 {
			t.Fatal(errno)
		}
		_, _ = stderr.Write(make([]byte, os.Getpagesize()))
		cmd := w.Command("run", "--name", "box", "--add-dir", w.Outside, "--", "sh", "-c", "touch .envrc; read _")
		cmd.Stderr = stderr
		stdin, _ := cmd.StdinPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		defer func() {
			stdin.Close()
			go io.Copy(io.Discard, unread) //nolint:errcheck // it only makes room
			_ = cmd.Wait()
			unread.Close()
		}()
		inside := func(script string) bool { return w.Run("exec", "box", "--", "sh", "-c", script).Code == 0 }
		kit.Eventually(t, "the first alert", func() bool { return strings.Contains(w.Run("log").Stdout, ".envrc appeared") })
		w.Write(".mcp.json", "{}")
		kit.Eventually(t, "the next cover", func() bool { return inside("test ! -w .mcp.json") })
		if !inside("touch " + w.Outside + "/before") {
			t.Fatal("the grant was not in force")
		}
		if w.Must("remove-dir", w.Outside); inside("touch " + w.Outside + "/after") {
			t.Error("the directory is still writable")
		}
	})
}

func TestWithoutTheGateTooManyMatchesStopNeitherARevokeNorAnotherRule(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Machine = kit.NoLandlock
		w.Write("old.pem", "x")
		w.Write(w.Home+"/.config/usher/settings.json", `{"sandbox": {"filesystem": {"denyRead": ["**/*.pem", "**/.env"]}}}`)
		sh := w.Shell("--add-dir", w.Outside)
		staged := w.Mkdir(w.Root, "many")
		for i := range 10_001 {
			if err := os.Link(w.Workspace+"/old.pem", fmt.Sprintf("%s/%d.pem", staged, i)); err != nil {
				t.Fatal(err)
			}
		}
		if err := os.Rename(staged, w.Workspace+"/many"); err != nil {
			t.Fatal(err)
		}
		w.Write(".env", "x")
		contains(t, w.Must("why", "read", "many/7.pem"), "allowed", "new matches are not covered")
		contains(t, w.Must("explain"), "new matches are not covered")
		sh.Stderr.Await(t, "new matches are not covered")
		sh.MustNot("cat .env")
		sh.Must("touch " + w.Outside + "/before")
		w.Must("remove-dir", w.Outside)
		sh.MustNot("touch " + w.Outside + "/after")
		sh.MustNot("cat old.pem")
	})
}

func TestARevokeIsInForceBeforeItIsSaved(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Must("add-dir", w.Outside)
		sh := w.Shell()
		sh.Must("touch " + w.Outside + "/f")
		lock := flock.New(w.Home + "/.local/state/usher/settings.lock")
		if err := lock.Lock(); err != nil {
			t.Fatal(err)
		}
		defer lock.Close()
		remove := w.Command("remove-dir", w.Outside)
		if err := remove.Start(); err != nil {
			t.Fatal(err)
		}
		eventuallyFails(t, sh, "touch "+w.Outside+"/f")
		lock.Close()
		if err := remove.Wait(); err != nil {
			t.Fatal(err)
		}
		w.Shell().MustNot("touch " + w.Outside + "/f")
	})
}

func TestAFullDiskBlocksNoRevoke(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		// The small disk exists only in this script's own mount namespace.
		const script = `mount -t tmpfs -o size=1m,mode=700 state "$USHER_HOME"
			mkfifo go; exec 3<>go
			usher add-dir "$1" "$2" >/dev/null
			usher run --name box -- sh -c 'touch "$1/before"; cat /dev/zero >~/fill; touch full; read _ <go; touch "$1/after"' sh "$1" 2>/dev/null &
			until [ -e full ]; do sleep 0.02; done
			usher remove-dir "$1" || status=$?
			echo >&3; wait
			rm "$USHER_HOME"/homes/*/home/fill
			usher add-dir; exit ${status:-0}`
		if _, err := exec.LookPath("unshare"); err != nil {
			kit.Unavailable(t, "unshare is missing")
		}
		kept := w.Mkdir(w.Root, "kept")
		w.Vars = []string{"USHER_HOME=" + w.Mkdir(w.Root, "state"), "PATH=" + filepath.Dir(kit.Binary(t)) + ":/usr/bin:/bin"}
		result := w.Finish(w.Program("unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh", w.Outside, kept))
		if result.Code != 0 || !w.Exists(w.Outside, "before") || w.Exists(w.Outside, "after") {
			t.Fatalf("%+v", result)
		}
		_, saved, _ := strings.Cut(result.Stdout, "In force now")
		if contains(t, saved, kept); strings.Contains(saved, w.Outside) {
			t.Errorf("it is still saved:\n%s", saved)
		}
	})
}

func TestARevokeThatRunningCommandsEscapeFails(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		sh := w.Shell("--backend", "bwrap", "--name", "box", "--add-dir", w.Outside)
		mustFail(t, w.Run("remove-dir", w.Outside), "commands that are running in sandbox box keep "+w.Outside)
		sh.Must("touch " + w.Outside + "/f")
		contains(t, w.Must("why", "write", w.Outside), "already running")
		if w.Run("exec", "box", "--", "touch", w.Outside+"/g").Code == 0 {
			t.Error("a later command has it too")
		}
	})
}

func TestWithdrawnTrustReachesARunningSandbox(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Write(".usher/settings.json", `{"permissions": {"additionalDirectories": ["../outside"]}, "sandbox": {"network": {"allowedDomains": ["api.example"]}}}`)
		sh, write := w.Shell("--name", "box"), "touch "+w.Outside+"/f"
		sh.MustNot(write)
		contains(t, sh.Must("curl -s http://api.example/"), "usher trust")
		mustFail(t, w.Run("why", "write", w.Outside), "usher trust")
		contains(t, w.Must("trust", "--yes"), "In force now in sandbox box")
		sh.Must(write)
		contains(t, w.Must("why", "net", "api.example"), "running sandbox box")
		contains(t, w.Must("trust", "--revoke"), "In force now in sandbox box")
		sh.MustNot(write)
		mustFail(t, w.Run("why", "net", "api.example"), "denied")
		sh.End()

		w.Write(".usher/settings.json", `{"sandbox": {"env": {"pass": ["TOKEN"]}}}`)
		w.Must("trust", "--yes")
		w.Shell("--name", "box")
		mustFail(t, w.Run("trust", "--revoke"), "keep env TOKEN")
	})
}
