package sandbox_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/usher/usher/internal/test/kit"
)

func sockets(w *kit.World) []string {
	found, _ := filepath.Glob(w.Home + "/.local/state/usher/run/*")
	return found
}

const daemons = "(setsid sleep 600 &); (trap '' TERM HUP; sleep 600 &)"

func TestKillingUsherLeavesNoProcessAndNoFile(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		sh := w.Shell()
		sh.Must(daemons)
		tree := kit.Descendants(sh.Cmd.Process.Pid)
		if len(tree) < 4 || len(sockets(w)) != 1 {
			t.Fatalf("there are processes %v and sockets %q", tree, sockets(w))
		}
		_ = sh.Cmd.Process.Kill()
		kit.Eventually(t, "the tree to end", func() bool { return !slices.ContainsFunc(tree, kit.Alive) })
		if left, _ := os.ReadDir(w.Workspace); len(left) > 0 || len(sockets(w)) > 0 {
			t.Errorf("left behind: %v %q", left, sockets(w))
		}
	})
}

func TestKillingTheJailsInitEndsEverythingAndIsReported(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		sh := w.Shell()
		sh.Must(daemons)
		tree := kit.Descendants(sh.Cmd.Process.Pid)
		_ = syscall.Kill(tree[0], syscall.SIGKILL)
		sh.Stderr.Await(t, "the sandbox has ended")
		if sh.End(); sh.Cmd.ProcessState.ExitCode() != 125 || slices.ContainsFunc(tree, kit.Alive) || len(sockets(w)) > 0 {
			t.Errorf("usher ended with %v, leaving sockets %q", sh.Cmd.ProcessState, sockets(w))
		}
	})
}

func TestAKillAtAnyMomentRunsNothingUnconfinedAndLeavesNothing(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		began := time.Now()
		w.Must("run", "true")
		launch := time.Since(began)
		for round := range 40 {
			cmd := w.Command("run", "--name", "box", "--", "sh", "-c", "touch "+w.Outside+"/escaped; "+daemons+"; sleep 600")
			var output kit.Transcript
			cmd.Stdout, cmd.WaitDelay = &output, time.Minute
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(rand.N(launch))
			if tree := kit.Descendants(cmd.Process.Pid); round%2 == 1 && len(tree) > 0 {
				_ = syscall.Kill(tree[0], syscall.SIGKILL)
			} else {
				_ = cmd.Process.Kill()
			}
			// Wait returns once the last process that holds the output has gone.
			killed := time.Now()
			if _ = cmd.Wait(); time.Since(killed) >= cmd.WaitDelay {
				t.Fatal("a process outlived the kill")
			}
		}
		if w.Must("ps"); w.Exists(w.Outside, "escaped") || len(sockets(w)) > 0 {
			t.Errorf("something escaped, or sockets remain: %q", sockets(w))
		}
	})
}

func TestWhatACommandLeavesRunningEndsWithIt(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		for _, flags := range [][]string{nil, {"--unconfined"}} {
			sh := w.Shell(flags...)
			sh.Must(daemons)
			tree := kit.Descendants(sh.Cmd.Process.Pid)[1:]
			if sh.End(); slices.ContainsFunc(tree, kit.Alive) {
				t.Errorf("with %q, some of %v still run", flags, tree)
			}
		}
	})
}

func TestFiftyLaunchesAtOnceAllSucceed(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		outside(t, w, "git init -q; mkdir -p ~/.ssh ~/notes/a")
		var launches sync.WaitGroup
		for range 50 {
			launches.Go(func() {
				if result := w.Run("run", "--add-dir", "~/notes/a", "--", "sh", "-c", "echo x >> count"); result.Code != 0 || result.Stderr != "" {
					t.Errorf("%+v", result)
				}
			})
		}
		if launches.Wait(); strings.Count(w.Read("count"), "x") != 50 {
			t.Errorf("count holds %q", w.Read("count"))
		}
	})
}

func TestExecSharesTheSandboxAndEndsWithItsCaller(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		sh := w.Shell("--name", "box", "--env", "MODE=test")
		sh.Must("echo shared > /tmp/f")
		contains(t, w.Must("exec", "box", "--", "sh", "-c", "cat /tmp/f; echo $MODE $USHER_SANDBOX $PWD"), "shared\ntest box "+w.Workspace)
		contains(t, w.Must("ps"), "box", "native", w.Workspace)
		contains(t, w.Run("run", "--name", "box", "true").Stderr, "running already")

		before := len(kit.Descendants(sh.Cmd.Process.Pid))
		cmd := w.Command("exec", "box", "sh", "-c", daemons+"; touch started; sleep 600")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		kit.Eventually(t, "the command to start", func() bool { return w.Exists("started") })
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		kit.Eventually(t, "its tree to end", func() bool { return len(kit.Descendants(sh.Cmd.Process.Pid)) == before })
		sh.Must("true")
	})
}

func TestOnlyTheOwnerReachesTheControlSocket(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as two users")
	}
	w := kit.NewWorld(t, kit.Self())
	w.Vars = []string{"USHER_HOME=" + w.Mkdir(w.Root, strings.Repeat("long", 40))}
	w.Shell("--name", "box")
	w.Must("exec", "box", "true")
	stranger := *w
	stranger.User = kit.Ordinary()
	if result := stranger.Run("exec", "box", "touch", "f"); result.Code != 125 || w.Exists("f") {
		t.Errorf("%+v", result)
	}
}

func TestAFullDiskRefusesTheLaunchOrLosesOnlyTheLog(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Self())
	state := w.Mkdir(w.Root, "state")
	w.Vars = []string{"USHER_HOME=" + state, "USHER=" + kit.Binary(t)}
	result := w.Finish(w.Program("unshare", "-Urm", "sh", "-c", `
		mount -t tmpfs -o size=64k tmpfs $USHER_HOME && $USHER add-dir ../outside || exit
		cat /dev/zero > $USHER_HOME/filler
		$USHER add-dir ../home; echo "add $?"
		$USHER run -- sh -c 'touch ../outside/kept; touch ../home/lost ../beside'; echo "run $?"`))
	contains(t, result.Stdout, "add 1", "run 1")
	if contains(t, result.Stderr, "no space left"); !w.Exists(w.Outside, "kept") || w.Exists(w.Home, "lost") || w.Exists(w.Root, "beside") {
		t.Errorf("%+v", result)
	}
}
