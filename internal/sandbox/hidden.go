package sandbox

import (
	"slices"
	"strings"
	"sync"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/gate"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/git"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/printable"
)

// hiddenFiles keeps git working around the hidden files that it tracks. Under
// a cover they would look changed or deleted. So they get none, and the gate
// alone refuses them.
type hiddenFiles struct {
	mu      sync.Mutex
	tracked map[string]bool // by a cover's path
	rules   []jail.NameRule

	freshening sync.Mutex
	fresheners map[string]*git.Freshener // by index
}

func (h *hiddenFiles) adapt(plan *jail.Plan, r *resolve.Resolution) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.rules = plan.Names.Rules; h.tracked == nil {
		h.tracked = make(map[string]bool)
	}
	indexes := make(map[git.Tree]*git.Index)
	plan.Mounts = slices.DeleteFunc(plan.Mounts, func(m jail.Mount) bool {
		tree, inTree := r.Git.TreeOf(m.Path)
		if m.Kind != jail.Empty || !inTree || !r.Exposes(policy.Hide, m.Path) {
			return false
		}
		if _, known := h.tracked[m.Path]; !known {
			if indexes[tree] == nil {
				indexes[tree], _ = tree.ReadIndex() // then git cannot read it either
			}
			info := r.Files.Info(m.Path)
			plain := info != nil && (info.IsDir() || info.Mode().IsRegular())
			h.tracked[m.Path] = plain && indexes[tree] != nil && indexes[tree].Tracks(strings.TrimPrefix(m.Path, tree.Top+"/"))
		}
		return h.tracked[m.Path]
	})
	at, _ := slices.BinarySearchFunc(plan.Mounts, jail.EmptyPath, func(m jail.Mount, at string) int { return strings.Compare(m.Path, at) })
	plan.Mounts = slices.Insert(plan.Mounts, at, jail.Mount{Path: jail.EmptyPath, Kind: jail.Empty})
	for _, tree := range r.Git.Trees {
		plan.Names.Rules = append(plan.Names.Rules, jail.NameRule{Path: tree.Index(), Action: jail.Index})
	}
}

// freshenIndex comes before git reads an index.
func (s *Sandbox) freshenIndex(index string) {
	r, h := s.resolved.Load(), &s.hidden
	i := slices.IndexFunc(r.Git.Trees, func(t git.Tree) bool { return t.Index() == index })
	if access, _ := r.Access(index); i < 0 || access != policy.Writable {
		return
	}
	h.mu.Lock()
	hides := gate.Hider(h.rules)
	h.mu.Unlock()
	h.freshening.Lock()
	defer h.freshening.Unlock()
	if h.fresheners == nil {
		h.fresheners = make(map[string]*git.Freshener)
	}
	if h.fresheners[index] == nil {
		h.fresheners[index] = new(git.Freshener)
	}
	changed, _ := h.fresheners[index].Freshen(r.Git.Trees[i], hides) // git then fails to read the file, and says so
	for _, at := range changed {
		s.events.Emit(Event{
			Kind: Denied, Path: at, Hint: "commit or stash that change outside",
			Message: printable.Quote(at) + " is hidden and has changes, which git cannot read inside",
		})
	}
}

// trackedNotes says which hidden files can still be read from git's history.
func trackedNotes(r *resolve.Resolution) (notes []policy.Note) {
	const most = 20
	declared := slices.ContainsFunc(r.Active(policy.Hide), func(rule policy.Rule) bool { return rule.Origin != policy.Builtin })
	if !r.Confined() || !declared {
		return nil
	}
	hides := gate.Hider(backend.NameRules(r.Policy, paths.New(), false))
	for _, tree := range r.Git.Trees {
		index, err := tree.ReadIndex()
		for i := 0; err == nil && i < len(index.Entries) && len(notes) < most; i++ {
			if at := tree.Top + "/" + index.Entries[i].Path; hides(at) {
				notes = append(notes, policy.Note{Level: policy.Info, Source: "git", Message: at + " is hidden, but git tracks it: its committed content can be read with git show"})
			}
		}
	}
	return notes
}
