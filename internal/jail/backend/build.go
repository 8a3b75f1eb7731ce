package backend

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
)

// Files tells the planner what is on the machine.
type Files interface {
	// Stat reports whether a path with no links in it exists, and as what.
	Stat(path string) (exists, dir bool)
	// Links returns the links that lead from a path to its real one.
	Links(path string) []policy.Link
}

// Build plans the fewest mounts that enforce a policy. The directory home
// backs the private home. Each of reachable is a path, maybe through links,
// that must keep its spelling inside.
func Build(p *policy.Policy, files Files, home string, reachable ...string) jail.Plan {
	b := &builder{
		policy: p, files: files, home: home,
		mounts: map[string]jail.Mount{"/": {Path: "/", Kind: jail.Empty}},
		links:  make(map[string]jail.Link),
		pins:   make(map[string]bool),
	}
	boundaries, fence := p.Boundaries(), fence(p)
	if i, found := slices.BinarySearch(boundaries, fence); !found && fence != "" {
		boundaries = slices.Insert(boundaries, i, fence)
	}
	var usual []string
	for _, at := range boundaries {
		if m, needed := b.mountAt(at, at == fence); needed {
			b.mounts[at] = m
			if jail.Enclosing(b.mounts, at).Kind == jail.Home && (at == fence || b.isUsual(at)) {
				usual = append(usual, at)
			}
		}
	}
	for _, m := range b.mounts {
		if m.Kind != jail.Writable {
			b.pin(m.Path)
		}
	}
	for r := range p.Each() {
		if r.Via != "" {
			b.follow(r)
		}
	}
	for _, via := range reachable {
		b.follow(policy.Rule{Kind: policy.Read, Via: via})
	}
	return jail.Plan{
		Workspace: p.Frame().Workspace,
		Mounts:    sortedValues(b.mounts),
		Links:     sortedValues(b.links),
		Online:    len(p.Active(policy.Host)) > 0,
		Pins:      slices.Sorted(maps.Keys(b.pins)),
		Usual:     usual,
	}
}

type builder struct {
	policy *policy.Policy
	files  Files
	home   string
	mounts map[string]jail.Mount
	links  map[string]jail.Link
	pins   map[string]bool
}

// fence returns the directory to make read-only so that a write beside the
// workspace fails, where it would otherwise land in a private directory.
func fence(p *policy.Policy) string {
	frame := p.Frame()
	parent := path.Dir(frame.Workspace)
	if access, _ := p.Access(parent); access != policy.Private || parent == frame.Home || parent == policy.TempDir {
		return ""
	}
	root := policy.TempDir
	if policy.Within(parent, frame.Home) {
		root = frame.Home
	}
	top, _, _ := strings.Cut(parent[len(root)+1:], "/")
	if root == frame.Home && (top[0] == '.' || top == "go") {
		return parent // tools keep their caches elsewhere in these
	}
	return root + "/" + top
}

func (b *builder) mountAt(at string, fence bool) (jail.Mount, bool) {
	access, rule := b.policy.Access(at)
	outer := jail.Enclosing(b.mounts, at).Kind
	exists, dir := b.files.Stat(at)
	switch {
	case access == policy.Private && at == b.policy.Frame().Home:
		return jail.Mount{Path: at, Kind: jail.Home, Source: b.home}, true
	case access == policy.Private && at == policy.TempDir:
		return jail.Mount{Path: at, Kind: jail.Temp}, true
	case fence && !access.Real():
		return jail.Mount{Path: at, Kind: jail.Empty}, true
	case access == policy.Hidden:
		// A private directory can hold a placeholder, but the user's tree cannot.
		needed := outer.Real() && exists || outer.Private() && (exists || rule.Origin != policy.Builtin)
		return jail.Mount{Path: at, Kind: jail.Empty, File: exists && !dir}, needed
	case !access.Real() || !exists:
		return jail.Mount{}, false
	}
	m := jail.Mount{Path: at, Kind: jail.ReadOnly, Source: at, File: !dir}
	if access == policy.Writable {
		m.Kind = jail.Writable
	} else if rule.Kind == policy.Device {
		m.Kind = jail.Device
	}
	// The workspace is always a mount of its own, so that commands keep their
	// directory when a grant above it comes or goes.
	return m, m.Kind != outer || at == b.policy.Frame().Workspace
}

// isUsual reports whether a path is mounted whatever the user grants.
func (b *builder) isUsual(at string) bool {
	_, rule := b.policy.Access(at)
	return rule.Origin == policy.Builtin || at == b.policy.Frame().Workspace
}

// pin keeps the sandbox from moving a rule's path away with one of its parents.
func (b *builder) pin(at string) {
	for ; at != "/"; at = path.Dir(at) {
		if _, mounted := b.mounts[at]; !mounted && jail.Enclosing(b.mounts, at).Kind == jail.Writable {
			b.pins[at] = true
		}
	}
}

// follow makes a rule hold under the name that it was written with.
func (b *builder) follow(r policy.Rule) {
	for _, link := range b.files.Links(r.Via) {
		_, mounted := b.mounts[link.Path]
		switch outer := jail.Enclosing(b.mounts, link.Path); {
		case mounted || outer.File:
		case outer.Kind == jail.Writable && !r.Kind.IsGrant():
			b.pin(link.Path)
		case !outer.Kind.Real() && (r.Kind.IsGrant() || r.Kind == policy.Hide && !r.Latent):
			b.links[link.Path] = jail.Link(link)
		}
	}
}

func sortedValues[T any](byPath map[string]T) []T {
	values := make([]T, 0, len(byPath))
	for _, at := range slices.Sorted(maps.Keys(byPath)) {
		values = append(values, byPath[at])
	}
	return values
}
