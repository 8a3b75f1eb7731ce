package environment

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/test/kit"
)

func TestLinksOnTheDiskCannotWidenASeat(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	machine := Machine{Home: w.Home, Workspace: w.Workspace, Find: paths.Find}
	w.Symlink(w.Outside, "out")
	for path, want := range map[string]string{
		w.Symlink(w.Outside, w.Home+"/plain"):            "",
		w.Symlink(w.Outside+"/missing", "dangling"):      "which the seat can write",
		w.Symlink(w.Workspace+"/out", w.Home+"/chained"): "which the seat can write",
		w.Symlink("loop", w.Home+"/loop"):                "cannot follow",
		w.Write(w.Home+"/file", "") + "/below":           "cannot follow",
	} {
		_, err := stored(t, fmt.Sprintf(`{"skills": {"claude": [%q]}}`, path)).Locate(machine)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestADanglingLinkIsJudgedByWhereItLeads(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	g := Guard{Machine: Machine{Home: w.Home, Workspace: w.Workspace, Find: paths.Find}, Directories: []string{w.Outside}}
	workspace := func(path string) string { return fmt.Sprintf(`{"workspace": {"path": %q}}`, path) }
	wantReasons(t, g, workspace(w.Outside+"/new"))
	wantReasons(t, g, workspace(w.Symlink(w.Home+"/new", w.Outside+"/link")), OtherPath)
}
