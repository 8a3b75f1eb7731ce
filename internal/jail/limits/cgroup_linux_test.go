package limits

import (
	"strings"
	"testing"

	"github.com/usher/usher/internal/jail/mountinfo"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/test/kit"
)

// unified lays out plain files as a cgroup v2 hierarchy.
func unified(w *kit.World, enabled map[string]string) []mountinfo.Entry {
	for group, controllers := range enabled {
		w.Write(w.Workspace+group+"/cgroup.subtree_control", controllers)
		w.Write(w.Workspace+group+"/cgroup.procs", "")
	}
	return []mountinfo.Entry{{Type: "cgroup2", Root: "/", Path: w.Workspace}}
}

func TestAUnifiedGroupGoesWhereItsControllerIsAlreadyEnabled(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	mounts := unified(w, map[string]string{"": "memory pids", "/app": "pids", "/app/term": ""})
	for _, c := range []struct {
		resource    policy.Resource
		own, parent string
	}{
		{policy.Memory, "/", w.Workspace},
		{policy.Processes, "/app/term", w.Workspace + "/app"},
		{policy.Memory, "/app/term", ""},
		{policy.Memory, "/../beyond", ""},
	} {
		h, err := findHierarchy(c.resource, mounts, "1:cpu:/\n0::"+c.own+"\n")
		if (err == nil) != (c.parent != "") || err == nil && h.parent != c.parent {
			t.Errorf("%+v: got %+v, %v", c, h, err)
		}
	}
}

func TestAGroupBesideUshersOwnIsNoLooser(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	for name, value := range map[string]string{"memory.max": "1000", "memory.swap.max": "max", "pids.max": "max", "cpu.max": "50 100"} {
		w.Write("own/"+name, value)
		w.Write("new/"+name, "max")
	}
	h, group := hierarchy{unified: true, own: w.Workspace + "/own", parent: w.Workspace}, w.Workspace+"/new"
	if err := h.inherit(group); err != nil {
		t.Fatal(err)
	}
	for _, h.controller = range []string{"memory", "pids"} {
		if err := h.limit(group, 5000); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]string{"memory.max": "1000", "memory.swap.max": "0", "pids.max": "5000", "cpu.max": "50 100"} {
		if got := w.Read(group, name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func FuzzMembership(f *testing.F) {
	w := kit.NewWorld(f, kit.Self())
	mounts := unified(w, map[string]string{"": "pids"})
	f.Add("0::/\n")
	f.Add("8:pids:/a\n0::/../b")
	f.Fuzz(func(t *testing.T, membership string) {
		if h, err := findHierarchy(policy.Processes, mounts, membership); err == nil && !strings.HasPrefix(h.parent, w.Workspace) {
			t.Errorf("%q leads out of the hierarchy, to %s", membership, h.parent)
		}
	})
}
