package checkpoint

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
)

// A guard is what a policy keeps from a sandbox in one root. It is stored with
// each checkpoint, since a later undo knows nothing of the run's flags.
type guard struct {
	Bounds   []bound      `json:"bounds"` // sorted by path; the deepest decides
	Patterns []pattern    `json:"patterns"`
	Private  []storedPath `json:"private"` // never recorded
}

type bound struct {
	Path  storedPath `json:"path"`
	Level level      `json:"level"`
}

type pattern struct {
	Glob   string   `json:"glob"`
	Except []string `json:"except"`
	Level  level    `json:"level"`
}

type level int

const (
	writable level = iota
	protected
	hidden
)

func guardOf(p *policy.Policy, dir string) guard {
	var g guard
	for r := range p.Each(policy.Write, policy.Read, policy.Protect, policy.Hide) {
		if r.Glob && r.Kind == policy.Hide {
			g.Patterns = append(g.Patterns, pattern{r.Target, r.Except, hidden})
		} else if r.Glob && r.Kind == policy.Protect {
			g.Patterns = append(g.Patterns, pattern{r.Target, r.Except, protected})
		}
		for _, at := range r.Paths() {
			if !policy.Within(at, dir) {
				continue
			}
			b := bound{storedPath(at), hidden}
			switch access, _ := p.Access(at); {
			case access == policy.Writable, access == policy.Readable && p.Frame().ReadOnly && r.Kind == policy.Read:
				b.Level = writable
			case access == policy.Readable:
				b.Level = protected
			case r.Kind == policy.Hide && r.Origin == policy.Builtin && !r.Glob:
				g.Private = append(g.Private, b.Path)
			}
			g.Bounds = append(g.Bounds, b)
		}
	}
	slices.SortStableFunc(g.Bounds, func(a, b bound) int { return a.compare(b.Path) })
	g.Bounds = slices.Compact(g.Bounds)
	return g
}

func (b bound) compare(path storedPath) int { return cmp.Compare(b.Path, path) }

func (g *guard) level(path string) (found level) {
	for at := path; at != "/"; at = filepath.Dir(at) {
		if i, ok := slices.BinarySearchFunc(g.Bounds, storedPath(at), bound.compare); ok {
			found = g.Bounds[i].Level
			break
		}
	}
	for _, p := range g.Patterns {
		if p.Level > found && paths.Covers(policy.Rule{Target: p.Glob, Except: p.Except}, path) {
			found = p.Level
		}
	}
	return found
}

// guards decide together, and the strictest wins.
type guards []guard

func (all guards) level(path string) (found level) {
	for i := range all {
		found = max(found, all[i].level(path))
	}
	return found
}

// guardsOf returns the guards of these checkpoints, and those of a policy that may be nil.
func (o *objects) guardsOf(records []*record, now *policy.Policy) (all guards, err error) {
	seen := make(map[hash]bool)
	for _, rec := range records {
		for _, r := range rec.Roots {
			for _, h := range r.Guards {
				if seen[h] {
					continue
				}
				seen[h] = true
				var g guard
				data, err := o.read(h)
				if err == nil {
					err = json.Unmarshal(data, &g)
				}
				if err != nil {
					return nil, err
				}
				all = append(all, g)
			}
		}
	}
	for _, r := range records[0].Roots {
		if now != nil {
			all = append(all, guardOf(now, string(r.Path)))
		}
	}
	return all, nil
}

// maxRoots bounds the directories of one checkpoint.
const maxRoots = 64

// rootsOf returns what a policy lets a sandbox write, the workspace first. What
// usher itself adds for an agent or a tool is not the user's work.
func rootsOf(p *policy.Policy) []root {
	var roots []root
	for r := range p.Each(policy.Write) {
		for _, at := range r.Paths() {
			access, _ := p.Access(at)
			git := r.Origin == policy.Builtin && r.Source == "git"
			if access == policy.Writable && (r.Origin != policy.Builtin || git || at == p.Frame().Workspace) {
				roots = append(roots, root{Path: storedPath(at), Git: git})
			}
		}
	}
	rank := func(r root) int {
		switch {
		case string(r.Path) == p.Frame().Workspace:
			return -2 * maxPath
		case r.Git:
			return len(r.Path) - maxPath
		}
		return len(r.Path) // a directory before those in it
	}
	slices.SortStableFunc(roots, func(a, b root) int { return rank(a) - rank(b) })
	return roots
}

// Wanted reports whether a policy leaves anything of the user's to record.
func Wanted(p *policy.Policy) bool { return len(rootsOf(p)) > 0 }

// Widens reports whether the next policy leaves more to record than the old.
func Widens(old, next *policy.Policy) bool {
	known := rootsOf(old)
	return slices.ContainsFunc(rootsOf(next), func(r root) bool { return !overlaps(known, r.Path) })
}
