package sandbox_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

// asEachUser runs a test in a new world, as root and as an ordinary user.
func asEachUser(t *testing.T, test func(*testing.T, *kit.World)) {
	t.Parallel()
	kit.ForEachUser(t, func(t *testing.T, user kit.User) { test(t, kit.NewWorld(t, user)) })
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Fatalf("want %q in:\n%s", want, text)
		}
	}
}

func TestAGrantReachesARunningProcessAndCanBeTakenBack(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		sh := w.Shell("--name", "box")
		for _, dir := range []string{w.Outside, w.Mkdir(w.Home, "notes"), w.Mkdir(w.Home, "deep/er"), w.Outside} {
			sh.MustNot("echo x > " + dir + "/f")
			contains(t, w.Must("add-dir", dir), "Added "+dir, "Saved in ", "In force now in sandbox box")
			sh.Must("echo x > " + dir + "/f")
			if w.Read(dir, "f") != "x\n" {
				t.Fatalf("the write did not land in %s", dir)
			}
			contains(t, w.Must("remove-dir", dir), "Removed "+dir, "In force now")
			sh.MustNot("cat " + dir + "/f")
			sh.MustNot("mkdir -p " + dir + " && echo y > " + dir + "/f")
		}
	})
}

func TestALiveGrantComesWithItsCovers(t *testing.T) {
	asEachUser(t, func(_ *testing.T, w *kit.World) {
		w.Write(w.Outside+"/a/secret", "x")
		w.Write(w.Outside+"/.usher/settings.json", "{}")
		sh := w.Shell("--hide", w.Outside+"/a/secret")
		// A reader that spins all through the change must never get in.
		sh.Must("(while [ ! -e stop ]; do cat " + w.Outside + "/a/secret ../outside/a/secret; done > leaked 2>/dev/null) &")
		for range 5 {
			w.Must("add-dir", "--no-save", w.Outside, w.Root)
			sh.Must("touch " + w.Outside + "/a/new")
			sh.MustNot("echo >> " + w.Outside + "/.usher/settings.json || chmod 600 " + w.Outside + "/.usher/settings.json")
			sh.MustNot("mv " + w.Outside + "/a " + w.Outside + "/b")
			w.Must("remove-dir", "--no-save", w.Root)
			w.Must("remove-dir", "--no-save", w.Outside)
		}
		sh.Must("touch stop; wait; test ! -s leaked")
	})
}

func TestCommandsKeepTheirDirectoryWhenAGrantAboveItComesAndGoes(t *testing.T) {
	asEachUser(t, func(_ *testing.T, w *kit.World) {
		w.Workspace = w.Mkdir(w.Home, "code/org/app")
		w.Write(".usher/settings.json", "{}")
		w.Write("../../lib/f", "x")
		sh := w.Shell()
		for range 2 {
			w.Must("add-dir", "../..")
			sh.Must("touch here ../../lib/there && cat ../../lib/f")
			sh.MustNot("echo >> .usher/settings.json")
			w.Must("remove-dir", "../..")
			sh.Must("touch here && touch \"$PWD/again\"")
			sh.MustNot("cat ../../lib/f")
			sh.MustNot("touch ../beside")
			sh.MustNot("echo >> .usher/settings.json")
		}
	})
}

func TestARevokedTreeKeepsItsCoversForWhoeverIsStillInIt(t *testing.T) {
	asEachUser(t, func(_ *testing.T, w *kit.World) {
		w.Workspace = w.Mkdir(w.Outside, "app")
		sh := w.Shell("--add-dir", w.Outside, "--hide", w.Write("secret", "x"), "--hide", w.Write("../other", "x"))
		sh.Must("cd ..")
		w.Must("remove-dir", w.Outside)
		sh.MustNot("cat app/secret")
		sh.MustNot("cat other")
		sh.MustNot("touch new")
	})
}

func TestARemovalNamesWhoStillHoldsFiles(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		sh := w.Shell("--add-dir", w.Outside)
		sh.Must("cd " + w.Outside + " && exec 5> held")
		contains(t, w.Must("remove-dir", w.Outside), `("sh") still holds "`+w.Outside+`/held"`)
		sh.MustNot("touch " + w.Outside + "/new")
		sh.Must("exec 5>&-")
		kit.Eventually(t, "the directory to be sealed once the file is closed", func() bool {
			_, ok := sh.Try("touch relative")
			return !ok
		})
	})
}

func TestAGrantReachesOnlyTheSandboxesItIsFor(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		here, twin, other := w.Shell(), w.Shell(), w.Shell("-C", w.Mkdir(w.Root, "other"))
		touch := "touch " + w.Outside + "/f"
		contains(t, w.Must("add-dir", "--no-save", w.Outside), "Nothing was saved")
		here.Must(touch)
		twin.Must(touch)
		other.MustNot(touch)
		w.Shell().MustNot(touch)
		w.Must("add-dir", "--user", w.Outside)
		other.Must(touch)
		w.Shell("-C", w.Mkdir(w.Root, "later")).Must(touch)
		w.Must("remove-dir", "--user", w.Outside)
		here.MustNot(touch)
		other.MustNot(touch)
	})
}

func TestConcurrentGrantsLoseNone(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		sh := w.Shell()
		var adding sync.WaitGroup
		for i := range 20 {
			dir := w.Mkdir(w.Outside, fmt.Sprint(i))
			adding.Go(func() {
				if result := w.Run("add-dir", dir); result.Code != 0 {
					t.Errorf("%+v", result)
				}
			})
		}
		adding.Wait()
		all := "for i in $(seq 0 19); do touch " + w.Outside + "/$i/f || exit; done"
		sh.Must("(" + all + ")")
		w.Must("run", "--", "sh", "-c", all)
	})
}

func TestASavedGrantThatLeadsElsewhereIsDropped(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		granted, other := w.Mkdir(w.Outside, "granted"), w.Mkdir(w.Root, "other")
		w.Must("add-dir", granted)
		if err := os.Remove(granted); err != nil {
			t.Fatal(err)
		}
		w.Symlink(other, granted)
		result := w.Run("run", "--", "touch", granted+"/f", other+"/f")
		if contains(t, result.Stderr, "now leads"); w.Exists(other, "f") {
			t.Error("the grant followed the link")
		}
		contains(t, w.Must("remove-dir", granted), "Removed "+granted)
	})
}

func TestALinkPlantedInThePrivateHomeRedirectsNothing(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		dir := w.Mkdir(w.Home, "a/b")
		w.Must("run", "--", "ln", "-s", w.Outside, w.Home+"/a")
		w.Must("run", "--add-dir", dir, "--", "touch", dir+"/f")
		if left, _ := filepath.Glob(w.Outside + "/*"); len(left) > 0 || !w.Exists(dir, "f") {
			t.Errorf("outside now holds %q", left)
		}
	})
}

func TestAHostIsAllowedAndRemovedLive(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		defer server.Close()
		host, fetch := server.Listener.Addr().String(), "curl -fsS --noproxy '' "+server.URL
		sh := w.Shell("--name", "box")
		sh.MustNot(fetch)
		w.Must("allow-host", host)
		sh.Must(fetch)
		w.Must("remove-host", host)
		sh.MustNot(fetch)
		contains(t, w.Must("log", "box"), "launch", "refused a connection to "+host, "granted "+host, "connected to "+host, "removed "+host)
		contains(t, w.Run("exec", "box", "--", "sh", "-c", fetch).Stderr, "usher allow-host "+host)
	})
}

func TestAnUnconfinedSandboxNeverClaimsAGrant(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Self())
	w.Shell("--unconfined", "--name", "open")
	contains(t, w.Must("add-dir", w.Outside), "Nothing is confined in sandbox open")
}

func TestRootIsToldOfAWorkspaceThatOnlyPrivilegeCouldWrite(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can test as root")
	}
	w, other := kit.NewWorld(t, kit.Self()), kit.NewWorld(t, kit.Ordinary())
	if result := w.Run("run", "-C", other.Workspace, "--", "touch", "f"); result.Code != 1 || !strings.Contains(result.Stderr, "run usher as its owner") {
		t.Errorf("%+v", result)
	}
}

func TestAnAgentsConfigStaysProtectedInAWorkspaceOfDotfiles(t *testing.T) {
	asEachUser(t, func(_ *testing.T, w *kit.World) {
		w.Write("codex.toml", "")
		w.Shell().Must("echo >> codex.toml")
		w.Symlink(w.Workspace+"/codex.toml", w.Home+"/.codex/config.toml")
		w.Shell().MustNot("echo >> codex.toml")
	})
}
