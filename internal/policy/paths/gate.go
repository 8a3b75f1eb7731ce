package paths

import (
	"slices"

	"github.com/usher/usher/internal/policy"
)

// A Gate says which calls a jail checks by name. Each kind costs time, so only
// those are checked that a rule needs.
type Gate struct {
	On         bool // those that write a name
	Attributes bool // those that change a mode, an owner or a time
	Reads      bool
}

// Enforces reports whether a rule holds for a file whenever that appears.
func (g Gate) Enforces(r policy.Rule) bool {
	switch {
	case r.Kind == policy.Hide:
		return g.Reads
	case r.Kind == policy.Protect && r.Glob:
		return g.Attributes // its matches have no covers
	default:
		return g.On && r.Kind == policy.Protect
	}
}

// GateFor returns the gate that the layers need.
func (l *Locator) GateFor(layers []policy.Layer) Gate {
	g, all, declared := Gate{On: true}, l.grants(layers, true), l.grants(layers, false)
	for _, layer := range layers {
		granted := all
		if layer.Origin == policy.Builtin { // the system's secrets exist, and have covers
			granted = declared
		}
		for _, r := range layer.Rules {
			if !r.Active() || r.Kind != policy.Hide && (r.Kind != policy.Protect || !r.Glob) {
				continue
			}
			at := r.Target
			if r.Glob {
				at, _ = policy.SplitGlob(at)
			}
			at = l.Find(at).Path
			if slices.ContainsFunc(granted, func(dir string) bool { return policy.Within(at, dir) || r.Glob && policy.Within(dir, at) }) {
				g.Attributes, g.Reads = true, g.Reads || r.Kind == policy.Hide
			}
		}
	}
	return g
}

// grants returns the real paths that the layers open, with or without usher's own.
func (l *Locator) grants(layers []policy.Layer, builtin bool) (found []string) {
	files := new(scan)
	for _, layer := range layers {
		for _, r := range layer.Rules {
			if !r.Active() || !r.Kind.IsPath() || !r.Kind.IsGrant() || !builtin && layer.Origin == policy.Builtin {
				continue
			} else if r.Glob {
				found = append(found, l.match(r, files).paths...) // Layers reports an error
			} else {
				found = append(found, l.Find(r.Target).Path)
			}
		}
	}
	return found
}
