package jail_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func onEachBackend(t *testing.T, test func(t *testing.T, w *kit.World, backend string)) {
	t.Parallel()
	for _, backend := range []string{"native", "bwrap"} {
		t.Run(backend, func(t *testing.T) {
			asEachUser(t, func(t *testing.T, w *kit.World) { test(t, w, "--backend="+backend) })
		})
	}
}

func privateHome(w *kit.World) string {
	homes, _ := filepath.Glob(w.Home + "/.local/state/usher/homes/*/home")
	if len(homes) != 1 {
		w.T.Fatalf("the private homes are %q", homes)
	}
	return homes[0]
}

func TestAnEndedGrantLeavesThePrivateHomeAsItWas(t *testing.T) {
	onEachBackend(t, func(t *testing.T, w *kit.World, backend string) {
		w.Symlink(w.Outside, w.Home+"/link")
		grants := []string{backend}
		for _, at := range []string{w.Mkdir(w.Home, ".tool"), w.Mkdir(w.Home, "a/b"), w.Write(w.Home+"/file", ""), w.Mkdir(w.Home, "mine"), w.Home + "/link"} {
			grants = append(grants, "--allow-read", at)
		}
		w.Must("run", backend, "--", "sh", "-c", "echo kept > ~/mine")
		list := func() []string {
			names, _ := filepath.Glob(privateHome(w) + "/*")
			return names
		}
		before := list()
		w.Shell(grants...).End()
		if after := list(); !slices.Equal(before, after) {
			t.Errorf("it held %q, and now holds %q", before, after)
		}

		// Another sandbox's mounts stay, and a killed one's go at the next launch.
		killed := w.Shell(grants...)
		w.Shell(grants...).End()
		w.Write(w.Home+"/.tool/real", "")
		killed.Must("test -e ~/.tool/real")
		_ = killed.Cmd.Process.Kill()
		killed.End()
		w.Must("run", backend, "--", "sh", "-ec", "cd; mkdir -p .tool/x; mkdir a link; echo > file; grep kept mine")
	})
}

func TestMountPointsFromBeforeTheLedgerAreRemoved(t *testing.T) {
	onEachBackend(t, func(_ *testing.T, w *kit.World, backend string) {
		w.Mkdir(w.Home, "a/b")
		w.Write(w.Home+"/file", "")
		w.Must("run", backend, "--", "sh", "-ec", "cd; mkdir -p a cache/m empty; mkdir -m 555 .tool a/b; touch file cache/m/f; chmod 444 file cache/m/f")
		os.Remove(filepath.Dir(privateHome(w)) + "/mount-points")
		w.Must("run", backend, "--", "sh", "-ec", "cd; mkdir -p .tool/x; mkdir a; echo > file; ls cache/m/f empty")
	})
}

func TestALedgerOfVersion1IsRead(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Self())
	w.Must("run", "--", "sh", "-ec", "cd; mkdir -p a/b; ln -s /elsewhere link; echo kept > file.moved-0123abcd; touch file; chmod 444 file")
	fixture, err := os.ReadFile("testdata/mount-points-v1")
	if err != nil {
		t.Fatal(err)
	}
	w.Write(filepath.Dir(privateHome(w))+"/mount-points", string(fixture))
	w.Must("run", "--", "sh", "-ec", "cd; mkdir a link; grep kept file")
}
