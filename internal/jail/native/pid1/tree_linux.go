package pid1

import (
	"os"
	"slices"
	"strings"

	"github.com/usher/usher/internal/jail"
)

// Kinds of mount that only this backend plans.
const (
	procKind  jail.MountKind = "proc"
	ptsKind   jail.MountKind = "devpts"
	stageKind jail.MountKind = "stage" // no command can enter it
)

// A node is a mount and what lies directly in it.
type node struct {
	jail.Mount
	parent   *node
	children []*node
	links    []jail.Link
	// filler marks a mount that the plan no longer has, as what now shows there.
	filler bool
}

// rel returns the node's path from its parent.
func (n *node) rel() string { return below(n.parent.Path, n.Path) }

func below(dir, path string) string { return strings.TrimPrefix(path[len(dir):], "/") }

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

func (n *node) walk(visit func(*node) (descend bool)) {
	if visit(n) {
		for _, child := range n.children {
			child.walk(visit)
		}
	}
}

// withoutFillers returns a copy of a tree that is to be built afresh, and so
// has nothing stale to fill in for.
func (n *node) withoutFillers(parent *node) *node {
	clean := &node{Mount: n.Mount, parent: parent, filler: n.filler}
	n.walk(func(d *node) bool {
		if d != n && !d.filler {
			clean.children = append(clean.children, d.withoutFillers(clean))
			return false
		}
		clean.links = append(clean.links, d.links...)
		return true
	})
	return clean
}

// complete adds what every jail has to a plan.
func complete(plan jail.Plan, self string) jail.Plan {
	own := []jail.Mount{
		{Path: "/proc", Kind: procKind},
		{Path: "/dev", Kind: jail.Empty},
		{Path: "/dev/pts", Kind: ptsKind},
		{Path: "/dev/shm", Kind: jail.Temp},
		{Path: stagePath, Kind: stageKind},
		{Path: jail.SelfPath, Kind: jail.ReadOnly, Source: self, File: true},
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		own = append(own, jail.Mount{Path: "/dev/" + name, Kind: jail.Device, Source: "/dev/" + name, File: true})
	}
	plan.Mounts = append(own, plan.Mounts...)
	plan.Links = slices.Concat(plan.Links, []jail.Link{
		{Path: "/dev/fd", Target: "/proc/self/fd"},
		{Path: "/dev/stdin", Target: "/proc/self/fd/0"},
		{Path: "/dev/stdout", Target: "/proc/self/fd/1"},
		{Path: "/dev/stderr", Target: "/proc/self/fd/2"},
		{Path: "/dev/ptmx", Target: "pts/ptmx"},
	})
	return plan
}

// nest arranges a plan as a tree, with a filler at each of the stale paths.
func nest(plan jail.Plan, stale []string) *node {
	nodes := make([]*node, 0, len(plan.Mounts)+len(stale))
	for _, m := range plan.Mounts {
		nodes = append(nodes, &node{Mount: m})
	}
	for _, path := range stale {
		nodes = append(nodes, &node{Mount: jail.Mount{Path: path}, filler: true})
	}
	slices.SortStableFunc(nodes, func(a, b *node) int { return strings.Compare(a.Path, b.Path) })
	byPath := map[string]*node{"/": nodes[0]}
	for _, n := range nodes[1:] {
		if byPath[n.Path] != nil {
			continue
		}
		n.parent = jail.Enclosing(byPath, n.Path)
		if n.filler {
			n.Kind = jail.Empty
			if n.parent.Kind.Real() {
				n.Kind, n.Source = n.parent.Kind, n.Path
			}
		}
		n.parent.children, byPath[n.Path] = append(n.parent.children, n), n
	}
	for _, link := range plan.Links {
		if parent := jail.Enclosing(byPath, link.Path); !parent.Kind.Real() && !parent.File && byPath[link.Path] == nil {
			parent.links = append(parent.links, link)
		}
	}
	return nodes[0]
}

// isRoot reports whether commands pass the kernel's checks for the owner of
// system files.
func isRoot() bool { return os.Geteuid() == 0 }
