package bwrap_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func asEachUser(t *testing.T, test func(*testing.T, *kit.World)) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		kit.Unavailable(t, "bubblewrap is not installed")
	}
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		t.Parallel()
		test(t, kit.NewWorld(t, user))
	})
}

func open(w *kit.World, flags ...string) *kit.Shell {
	return w.Shell(append([]string{"--backend", "bwrap", "--name", "box"}, flags...)...)
}

// next reports whether a script succeeds as a new command in the open sandbox.
func next(w *kit.World, script string) bool {
	w.T.Helper()
	return w.Must("exec", "box", "--", "sh", "-c", "if ( "+script+" ) >&2; then echo yes; fi") == "yes\n"
}

func inState(w *kit.World, pattern string) []string {
	found, _ := filepath.Glob(w.Home + "/.local/state/usher/" + pattern)
	return found
}

func TestAGrantAppliesFromTheNextCommand(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		sh, write := open(w), "echo x >> "+w.Outside+"/f"
		if next(w, write) {
			t.Fatal("it was writable before the grant")
		}
		if reply := w.Must("add-dir", w.Outside); !strings.Contains(reply, "from its next command") {
			t.Errorf("the reply does not say when it applies:\n%s", reply)
		}
		sh.MustNot(write)
		if !next(w, write) {
			t.Error("the next command lacks the grant")
		}
		if w.Must("remove-dir", w.Outside); next(w, write) || w.Read(w.Outside, "f") != "x\n" {
			t.Errorf("after the revoke, the file holds %q", w.Read(w.Outside, "f"))
		}
	})
}

func TestPrivateFilesAndPortsCarryOverToTheNextJail(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") }))
		defer server.Close()
		address := server.Listener.Addr().(*net.TCPAddr)
		sh := open(w, "--allow-host", address.String(), "--forward", fmt.Sprint(address.Port))
		sh.Must("echo kept > /tmp/f && echo kept > ~/f")
		proxy := strings.TrimSpace(sh.Must("echo $HTTP_PROXY"))
		w.Must("add-dir", w.Outside)
		for _, script := range []string{
			"grep kept /tmp/f && grep kept ~/f",
			"curl -s --noproxy '' -x " + proxy + " " + server.URL + " | grep served",
			"curl -s --noproxy '*' " + server.URL + " | grep served",
		} {
			if sh.Must(script); !next(w, script) {
				t.Errorf("in the new jail, this fails: %s", script)
			}
		}
	})
}

func TestAPublishedPortStillReachesAnEarlierJail(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		l, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		l.Close()
		port := fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
		open(w, "--publish", port).Must("socat TCP-LISTEN:" + port + ",fork 'SYSTEM:echo inside' &")
		w.Must("add-dir", w.Outside)
		kit.Eventually(t, "the server inside to answer", func() bool {
			conn, err := net.Dial("tcp", l.Addr().String())
			if err != nil {
				return false
			}
			defer conn.Close()
			said, _ := io.ReadAll(conn)
			return string(said) == "inside\n"
		})
	})
}

func TestOnlyJailsWithProcessesAreKept(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		sh := open(w)
		jails := func() []int {
			return slices.DeleteFunc(kit.Descendants(sh.Cmd.Process.Pid), func(pid int) bool {
				return !strings.HasPrefix(w.Read("/proc", fmt.Sprint(pid), "cmdline"), "/dev/.usher/usher\x00__bwrap")
			})
		}
		first := jails()
		if w.Must("allow-host", "example.com"); len(first) != 1 || !slices.Equal(jails(), first) {
			t.Fatalf("a change that needs no mount turned the jails %v into %v", first, jails())
		}
		for i := range 4 {
			w.Must("add-dir", w.Mkdir(w.Outside, fmt.Sprint(i)))
			next(w, "true")
		}
		kit.Eventually(t, "only the first and the last jail to be left", func() bool { return len(jails()) == 2 })
		sh.Must("true")
	})
}

func TestWithoutTheGateAReplacedFileIsCoveredForLaterCommandsAndNoMoreIsClaimed(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Machine = kit.NoLandlock
		protected := w.Write(".envrc", "old")
		sh := open(w)
		sh.MustNot("echo x >> .envrc")
		if err := os.Rename(w.Write("new", "new"), protected); err != nil {
			t.Fatal(err)
		}
		sh.Stderr.Await(t, "was replaced from outside")
		if log := w.Must("log"); strings.Contains(log, "covered again") || next(w, "echo x >> .envrc") {
			t.Errorf("the file holds %q, and the log says:\n%s", w.Read(protected), log)
		}
	})
}

func TestALinkPlantedInThePrivateHomeLeadsNoMountAway(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		dir, file := w.Mkdir(w.Home, "a/docs"), w.Write(w.Home+"/notes", "real")
		// bubblewrap has the machine's root at /oldroot while it mounts.
		w.Must("run", "--backend", "bwrap", "--", "sh", "-c", "ln -s /oldroot"+w.Outside+" ~/a && ln -s /oldroot"+w.Outside+"/made ~/notes")
		w.Must("run", "--backend", "bwrap", "--add-dir", dir, "--allow-read", file, "--", "sh", "-c", "grep real ~/notes && echo x > ~/a/docs/f")
		if made, _ := os.ReadDir(w.Outside); len(made) > 0 || !w.Exists(dir, "f") {
			t.Errorf("outside there is %v; the write landed: %v", made, w.Exists(dir, "f"))
		}
	})
}

func TestAMountPointInThePrivateHomeTakesNoWritesAfterARevoke(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		inner := w.Mkdir(w.Home, "docs/inner")
		outer := filepath.Dir(inner)
		open(w)
		for _, dir := range []string{outer, inner} {
			w.Must("add-dir", dir)
			granted := next(w, "touch "+dir+"/f")
			w.Must("remove-dir", dir)
			if !granted || next(w, "touch "+dir+"/f") || next(w, "touch "+outer+"/f") {
				t.Errorf("%s took a write while granted: %v; or it took one afterwards", dir, granted)
			}
		}
	})
}

func TestNothingIsLeftBehind(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		for _, killed := range []bool{false, true} {
			sh := open(w)
			sh.Must("(setsid sleep 600 &); mkdir -p /tmp/a/b && touch /tmp/a/b/f && chmod 0 /tmp/a/b /tmp/a")
			w.Must("add-dir", "--no-save", w.Outside)
			next(w, "setsid sleep 600 >/dev/null 2>&1 &")
			tree := kit.Descendants(sh.Cmd.Process.Pid)
			files := func() []string { return append(inState(w, "run/*"), inState(w, "tmp/*")...) }
			if len(tree) < 7 || len(files()) != 2 {
				t.Fatalf("there are processes %v and files %q", tree, files())
			}
			if killed {
				_ = sh.Cmd.Process.Kill()
			}
			sh.End()
			kit.Eventually(t, "every process to end", func() bool { return !slices.ContainsFunc(tree, kit.Alive) })
			if len(files()) > 0 {
				t.Errorf("killed: %v; left behind: %q", killed, files())
			}
		}
	})
}

func TestTheKnobsOfTheJailsOwnNamespacesAreReadOnly(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		if found := w.Must("run", "--backend", "bwrap", "--", "sh", "-c", "test -r /proc/sys/kernel/shmmax && find /proc/sys -type f -writable 2>/dev/null | head"); found != "" {
			t.Errorf("these are writable:\n%s", found)
		}
	})
}
