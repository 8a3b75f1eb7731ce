package backend_test

import (
	"flag"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/policy"
)

func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "2000") != nil {
		os.Exit(2)
	}
	os.Exit(m.Run())
}

// directories is a machine on which every path is a directory.
type directories struct{}

func (directories) Stat(string) (exists, dir bool) { return true, true }
func (directories) Links(string) []policy.Link     { return nil }

var anyPath = rapid.Custom(func(t *rapid.T) string {
	root := rapid.SampledFrom([]string{"/a", "/a", "/home", "/home/u", "/tmp"}).Draw(t, "root")
	return strings.Join(append([]string{root}, rapid.SliceOfN(rapid.SampledFrom([]string{"x", "x-y", ".z"}), 0, 3).Draw(t, "parts")...), "/")
})

func anyPlan(t *rapid.T) (*policy.Policy, jail.Plan) {
	frame := policy.Frame{Workspace: anyPath.Draw(t, "workspace") + "/x", Home: "/home/u"}
	layers := []policy.Layer{{Origin: policy.User}, {Origin: policy.Builtin}, {Origin: policy.Project}}
	layers[0].Add(policy.Write, "workspace", frame.Workspace)
	for range rapid.IntRange(0, 8).Draw(t, "rules") {
		kind := rapid.SampledFrom([]policy.Kind{policy.Write, policy.Read, policy.Protect, policy.Hide}).Draw(t, "kind")
		layers[rapid.IntRange(0, 2).Draw(t, "layer")].Add(kind, "test", anyPath.Draw(t, "path"))
	}
	p, err := policy.Resolve(frame, layers...)
	if err != nil {
		t.Fatal(err)
	}
	return p, backend.Build(p, directories{}, "/state/home")
}

func mountOver(plan jail.Plan, at string) (over jail.Mount) {
	for _, m := range plan.Mounts {
		if policy.Within(at, m.Path) {
			over = m
		}
	}
	return over
}

func TestThePlanGivesExactlyThePolicysAccess(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, plan := anyPlan(t)
		if err := plan.Validate(); err != nil {
			t.Fatal(err)
		}
		at := anyPath.Draw(t, "probe")
		allowed := map[policy.Access][]jail.MountKind{
			policy.Absent: {jail.Empty}, policy.Hidden: {jail.Empty}, policy.Private: {jail.Home, jail.Temp, jail.Empty},
			policy.Readable: {jail.ReadOnly}, policy.Writable: {jail.Writable},
		}
		if access, _ := p.Access(at); !slices.Contains(allowed[access], mountOver(plan, at).Kind) {
			t.Fatalf("%s has access %d and lies under %+v", at, access, mountOver(plan, at))
		}
	})
}

func TestNoRestrictedPathCanBeMovedAwayWithItsParent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, plan := anyPlan(t)
		for _, m := range plan.Mounts {
			for _, dir := range policy.Lineage(m.Path) {
				over := mountOver(plan, dir)
				if m.Kind != jail.Writable && over.Kind == jail.Writable && over.Path != dir && !slices.Contains(plan.Pins, dir) {
					t.Fatalf("%s can be renamed, and %s with it", dir, m.Path)
				}
			}
		}
	})
}

func TestAWriteBesideTheWorkspaceNeverLandsInAPrivateDirectory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, plan := anyPlan(t)
		parent := path.Dir(p.Frame().Workspace)
		if over := mountOver(plan, parent); over.Kind.Private() && over.Path != parent {
			t.Fatalf("%s lies under %+v", parent, over)
		}
	})
}
