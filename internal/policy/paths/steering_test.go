package paths_test

import (
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/test/kit"
)

func TestAGrantThatPassesThroughAWritableDirectoryIsRefused(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	w.Mkdir("sub")
	grant := policy.Layer{Origin: policy.User}
	grant.Add(policy.Write, "test", w.Symlink("work/sub/../../outside", w.Root+"/alias"))
	for root, want := range map[string]string{w.Home: "", w.Workspace: "it passes through " + w.Workspace + "/sub"} {
		layers, err := paths.New().Layers([]policy.Layer{grant}, []string{root})
		if err != nil {
			t.Fatal(err)
		}
		if got := layers[0].Rules[0]; got.Active() != (want == "") || !strings.Contains(got.Reason, want) {
			t.Errorf("with %s writable: %+v", root, got)
		}
	}
}

func TestALinkIsFollowedBeyondAMissingDirectory(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	w.Symlink(w.Outside, "out")
	if got := paths.Find(w.Workspace + "/missing/../out"); got.Path != w.Outside || got.Info != nil || len(got.Links) != 1 {
		t.Errorf("got %+v", got)
	}
}
