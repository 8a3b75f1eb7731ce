package policy_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/usher/usher/internal/policy"
)

// TestMain fixes the seed, so that a run is repeatable. -rapid.seed explores further.
func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "2000") != nil {
		os.Exit(2)
	}
	os.Exit(m.Run())
}

// Few names, so that rules often meet.
var anyPath = rapid.Custom(func(t *rapid.T) string {
	root := rapid.SampledFrom([]string{"/a", "/a", "/home/u"}).Draw(t, "root")
	return strings.Join(append([]string{root}, rapid.SliceOfN(rapid.SampledFrom([]string{"x", "y"}), 0, 3).Draw(t, "parts")...), "/")
})

func anyLayer(origins []policy.Origin, kinds ...policy.Kind) *rapid.Generator[policy.Layer] {
	return rapid.Custom(func(t *rapid.T) policy.Layer {
		l := policy.Layer{Origin: rapid.SampledFrom(origins).Draw(t, "origin")}
		for range rapid.IntRange(1, 4).Draw(t, "rules") {
			l.Add(rapid.SampledFrom(kinds).Draw(t, "kind"), "test", anyPath.Draw(t, "path"))
		}
		return l
	})
}

var (
	origins   = []policy.Origin{policy.Project, policy.Builtin, policy.User}
	anyLayers = rapid.SliceOfN(anyLayer(origins, policy.Write, policy.Read, policy.Protect, policy.Hide), 0, 4)
)

func access(p *policy.Policy, path string) policy.Access {
	a, _ := p.Access(path)
	return a
}

func TestOrderAndRepetitionMakeNoDifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layers, path := anyLayers.Draw(t, "layers"), anyPath.Draw(t, "probe")
		a := resolve(t, layers...)
		b := resolve(t, rapid.Permutation(slices.Concat(layers, layers)).Draw(t, "shuffled")...)
		if a.Digest() != b.Digest() || access(a, path) != access(b, path) {
			t.Fatalf("%s has access %d under %s, and %d under %s", path, access(a, path), a.Digest(), access(b, path), b.Digest())
		}
	})
}

func TestOneDigestMeansOneAccess(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layers, path := anyLayers.Draw(t, "layers"), anyPath.Draw(t, "probe")
		a, b := resolve(t, layers...), resolve(t, layers[:len(layers)/2]...)
		if a.Digest() == b.Digest() && access(a, path) != access(b, path) {
			t.Fatalf("access to %s differs under one digest", path)
		}
	})
}

func TestResolvingLeavesItsInputAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layers := anyLayers.Draw(t, "layers")
		before := slices.Clone(layers)
		for i := range before {
			before[i].Rules = slices.Clone(before[i].Rules)
		}
		resolve(t, layers...)
		if diff := cmp.Diff(before, layers); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestADenyNeverWidensAccess(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layers, path := anyLayers.Draw(t, "layers"), anyPath.Draw(t, "probe")
		denies := anyLayer(origins, policy.Protect, policy.Hide).Draw(t, "denies")
		before, after := access(resolve(t, layers...), path), access(resolve(t, append(layers, denies)...), path)
		if after.Real() && after > before {
			t.Fatalf("access to %s went from %d to %d", path, before, after)
		}
	})
}

func TestAProjectNeverReopensWhatTheUserDenied(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layers, path := anyLayers.Draw(t, "layers"), anyPath.Draw(t, "probe")
		before, rule := resolve(t, layers...).Access(path)
		if rule == nil || rule.Kind.IsGrant() || rule.Origin == policy.Project {
			return
		}
		grants := anyLayer([]policy.Origin{policy.Project}, policy.Write, policy.Read).Draw(t, "grants")
		if after := access(resolve(t, append(layers, grants)...), path); after.Real() && after > before {
			t.Fatalf("access to %s went from %d to %d past %+v", path, before, after, rule)
		}
	})
}

func TestNothingIsReachedWithoutAGrantAboveIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, path := resolve(t, anyLayers.Draw(t, "layers")...), anyPath.Draw(t, "probe")
		above := func(kinds ...policy.Kind) bool {
			return slices.ContainsFunc(p.Active(kinds...), func(r policy.Rule) bool { return policy.Within(path, r.Target) })
		}
		if p.CanWrite(path, path).Allowed && !above(policy.Write) || p.CanRead(path).Allowed && !above(policy.Write, policy.Read) {
			t.Fatalf("%s is reachable", path)
		}
	})
}

func TestAReadOnlyPolicyWritesNowhere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, err := policy.Resolve(policy.Frame{Workspace: "/a", Home: "/home/u", ReadOnly: true}, anyLayers.Draw(t, "layers")...)
		if path := anyPath.Draw(t, "probe"); err != nil || p.CanWrite(path, path).Allowed {
			t.Fatalf("%s is writable (%v)", path, err)
		}
	})
}

func TestADeniedHostAlwaysLoses(t *testing.T) {
	pattern := rapid.SampledFrom([]string{"*", "*:443", "a.example", "a.example:443", "*.example", "*.a.example", "b.a.example:80"})
	rapid.Check(t, func(t *rapid.T) {
		denied, l := pattern.Draw(t, "denied"), policy.Layer{Origin: policy.User}
		l.Add(policy.Host, "test", rapid.SliceOf(pattern).Draw(t, "allowed")...)
		host, port := rapid.SampledFrom([]string{"a.example", "b.a.example", "c.test"}).Draw(t, "host"), rapid.SampledFrom([]int{80, 443}).Draw(t, "port")
		deny, _ := policy.ParseHost(denied)
		got := resolve(t, l, project("deny-host "+denied)).CanConnect(host, port).Allowed
		if want := resolve(t, l).CanConnect(host, port).Allowed && !deny.Match(host, port); got != want {
			t.Fatalf("%s:%d allowed is %v", host, port, got)
		}
	})
}
