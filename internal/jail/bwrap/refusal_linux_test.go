package bwrap_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func wantRefusal(w *kit.World, result kit.Result, words ...string) {
	w.T.Helper()
	if result.Code != 125 || w.Exists("ran") {
		w.T.Errorf("it was not refused: %+v", result)
	}
	for _, word := range words {
		if !strings.Contains(result.Stderr, word) {
			w.T.Errorf("the refusal lacks %q: %s", word, result.Stderr)
		}
	}
}

func touch(w *kit.World, flags ...string) kit.Result {
	return w.Run(append(append([]string{"run", "--backend", "bwrap"}, flags...), "--", "/bin/touch", "ran")...)
}

func TestWithoutBubblewrapNothingStarts(t *testing.T) {
	asEachUser(t, func(_ *testing.T, w *kit.World) {
		w.Vars = []string{"PATH=" + w.Outside}
		wantRefusal(w, touch(w), "install bubblewrap", "usher doctor")
	})
}

func TestBubblewrapIsNeverTakenFromWhereASandboxCanWrite(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		planted := w.Write("bin/bwrap", "#!/bin/sh\n: > "+w.Outside+"/planted\n")
		if err := os.Chmod(planted, 0o755); err != nil {
			t.Fatal(err)
		}
		w.Symlink("/bin/sh", "links/bwrap")
		search := "PATH=bin:" + w.Workspace + "/links:" + w.Workspace + "/bin"
		w.Vars = []string{search}
		wantRefusal(w, touch(w), planted+" was passed over")
		w.Vars = []string{search + ":/usr/bin"}
		wantRefusal(w, touch(w, "--add-dir", "/usr"), "--add-dir", "replace /usr/bin/bwrap")
		if result := touch(w); result.Code != 0 || w.Exists(w.Outside, "planted") {
			t.Errorf("the planted program ran, or the real one did not: %+v", result)
		}
	})
}

func TestARuleThatNeedsMoreIsRefusedByName(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Write("real", "x")
		link := w.Symlink("real", "secret")
		wantRefusal(w, touch(w, "--hide", "secret"), "--hide", link)
		wantRefusal(w, touch(w, "--forward", "81"), "--forward", "port 81")
		if result := w.Run("explain", "--backend", "bwrap", "--hide", "secret"); result.Code == 0 {
			t.Errorf("explain shows it as enforced:\n%s", result.Stdout)
		}
		w.Symlink("real", w.Outside+"/.envrc")
		w.Write(w.Outside+"/real", "x")
		open(w)
		if result := w.Run("add-dir", "--no-save", w.Outside); result.Code == 0 || next(w, "rm "+w.Outside+"/.envrc") {
			t.Errorf("a directory whose protection cannot hold was added: %+v", result)
		}
	})
}

func TestAPolicyPastBubblewrapsLimitIsRefused(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	for i := range 3100 {
		w.Write(fmt.Sprintf("data/%d.key", i), "")
	}
	wantRefusal(w, touch(w, "--hide", "data/*.key"), "bubblewrap accepts 8992", "native backend")
}

// limited runs usher in a user namespace of the test's own, with one of that
// namespace's limits set.
func limited(w *kit.World, limit string, value int, args ...string) kit.Result {
	script := fmt.Sprintf(`echo %d > /proc/sys/user/%s && exec "$@"`, value, limit)
	return w.Finish(w.Program("unshare", append([]string{"-Ur", "sh", "-c", script, "sh", kit.Binary(w.T)}, args...)...))
}

func TestBubblewrapIsChosenWhenTheNativeBackendCannotWork(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		// The native backend needs two mount namespaces, and bubblewrap one.
		for allowed, want := range map[int]string{100: "native", 1: "bwrap"} {
			if result := limited(w, "max_mnt_namespaces", allowed, "explain", "--json"); !strings.Contains(result.Stdout, `"backend": "`+want+`"`) {
				t.Errorf("with %d allowed, want %s: %.300s%s", allowed, want, result.Stdout, result.Stderr)
			}
		}
		result := limited(w, "max_mnt_namespaces", 1, "run", "--", "touch", "inside", w.Outside+"/f")
		if !w.Exists("inside") || w.Exists(w.Outside, "f") {
			t.Errorf("it did not run, or not confined: %+v", result)
		}
	})
}

func TestWithUserNamespacesForbiddenOnlyLandlockStarts(t *testing.T) {
	asEachUser(t, func(_ *testing.T, w *kit.World) {
		for _, backend := range []string{"native", "bwrap"} {
			result := limited(w, "max_user_namespaces", 0, "run", "--backend", backend, "--", "touch", "ran")
			wantRefusal(w, result, "sudo sysctl user.max_user_namespaces=", "usher doctor")
		}
		if result := limited(w, "max_user_namespaces", 0, "explain"); !strings.Contains(result.Stdout, "landlock") {
			w.T.Errorf("with no backend named: %+v", result)
		}
	})
}

func TestInsideASandboxNoOtherStarts(t *testing.T) {
	asEachUser(t, func(_ *testing.T, w *kit.World) {
		for _, backend := range []string{"native", "bwrap"} {
			result := w.Run("run", "--backend", backend, "--", "/dev/.usher/usher", "run", "--", "touch", "ran")
			wantRefusal(w, result, "already inside a sandbox", "run the command directly")
		}
	})
}
