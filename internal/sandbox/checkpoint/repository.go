package checkpoint

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
)

// Bounds on what is read of git's own files.
const (
	maxPointer = 4096
	maxRefList = 64 << 20
)

// A Ref is a branch, a tag, the stash or HEAD, which differs between two states.
type Ref struct {
	Name       string `json:"name"`           // as in refs/heads/main
	From       string `json:"from,omitempty"` // a commit, or another ref; "" if there is none
	To         string `json:"to,omitempty"`
	Repository string `json:"repository"`
}

func (o *objects) pointer(roots []root, path string) string {
	return strings.TrimSpace(string(o.text(roots, path, maxPointer)))
}

// refs returns where each ref of a git directory points.
func (o *objects) refs(roots []root, gitDir string) map[string]string {
	refs := make(map[string]string)
	for line := range strings.Lines(string(o.text(roots, gitDir+"/packed-refs", maxRefList))) {
		if id, name, ok := strings.Cut(strings.TrimSpace(line), " "); ok && id != "#" {
			refs[name] = id
		}
	}
	var walk func(name string, e entry)
	walk = func(name string, e entry) {
		if e.kind == regular && e.size <= maxPointer {
			data, _ := o.read(e.hash) // restoring the file reports this
			refs[name] = strings.TrimPrefix(strings.TrimSpace(string(data)), "ref: ")
		}
		children, _ := o.children(e) // so does the comparison
		for _, child := range children {
			walk(name+"/"+child.name, child)
		}
	}
	for _, name := range []string{"HEAD", "refs"} {
		e, _ := o.lookup(roots, gitDir+"/"+name)
		walk(name, e)
	}
	return refs
}

func (s *Store) movedRefs(gitDir string, from, to map[string]string) (moved []Ref) {
	both := maps.Clone(from)
	maps.Copy(both, to)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if from[name] != to[name] {
			moved = append(moved, Ref{name, from[name], to[name], s.name(gitDir)})
		}
	}
	return moved
}

// A repository is a git directory that an undo is about to change. Worktrees
// that the checkpoint does not cover may share it. What is theirs stays as it
// is, and since their commits need them, so do all objects.
type repository struct {
	dir       string
	then, now map[string]string // refs
	// others holds the git directory of each such worktree. The main one's is dir.
	others []string
	theirs map[string]bool // refs
}

func (t *session) openRepository(dir string, then, now []root) *repository {
	o := t.objects
	r := &repository{dir: dir, then: o.refs(then, dir), now: o.refs(now, dir), theirs: make(map[string]bool)}
	top, linkedHere := workTree(t.workspace), false
	for _, roots := range [][]root{then, now} {
		list, _ := o.lookup(roots, dir+"/worktrees")
		linked, _ := o.children(list) // the comparison reports this
		for _, e := range linked {
			gitDir := dir + "/worktrees/" + e.name
			back := o.pointer(then, gitDir+"/gitdir")
			if back == "" {
				back = o.pointer(now, gitDir+"/gitdir")
			}
			if !filepath.IsAbs(back) {
				back = filepath.Join(gitDir, back)
			}
			if tree := filepath.Dir(back); tree == top || overlaps(then, storedPath(tree)) {
				linkedHere = true
			} else {
				r.others = append(r.others, gitDir)
			}
		}
	}
	if main := filepath.Dir(dir); linkedHere && main != top && !overlaps(then, storedPath(main)) {
		r.others = append(r.others, dir)
	}
	for _, gitDir := range r.others {
		r.noteBranches(o, gitDir, then, now)
	}
	for line := range strings.Lines(o.appended(then, now, dir+"/logs/refs/stash")) {
		for name := range maps.Clone(r.theirs) {
			if strings.Contains(strings.ToLower(line), "on "+strings.ToLower(strings.TrimPrefix(name, "refs/heads/"))+":") {
				r.theirs["refs/stash"] = true
			}
		}
	}
	return r
}

// appended returns the lines that a log has now and did not have then.
func (o *objects) appended(then, now []root, path string) string {
	old := make(map[string]bool)
	for line := range strings.Lines(string(o.text(then, path, maxRefList))) {
		old[line] = true
	}
	var added strings.Builder
	for line := range strings.Lines(string(o.text(now, path, maxRefList))) {
		if !old[line] {
			added.WriteString(line)
		}
	}
	return added.String()
}

// noteBranches finds each branch that another worktree has had checked out since the checkpoint.
func (r *repository) noteBranches(o *objects, gitDir string, then, now []root) {
	head := func(roots []root) string { return strings.TrimPrefix(o.pointer(roots, gitDir+"/HEAD"), "ref: ") }
	names := []string{head(then), head(now), o.pointer(now, gitDir+"/rebase-merge/head-name"), o.pointer(now, gitDir+"/rebase-apply/head-name")}
	for line := range strings.Lines(o.appended(then, now, gitDir+"/logs/HEAD")) {
		if _, move, ok := strings.Cut(strings.TrimSpace(line), "\tcheckout: moving from "); ok {
			from, to, _ := strings.Cut(move, " to ")
			names = append(names, "refs/heads/"+from, "refs/heads/"+to)
		}
	}
	for _, name := range names {
		// One that is gone from under its worktree was not deleted there.
		lost := r.now[name] == "" && name == head(then) && (head(now) == name || head(now) == "" && gitDir == r.dir)
		if strings.HasPrefix(name, "refs/heads/") && !lost {
			r.theirs[name] = true
		}
	}
}

// keeps reports whether an undo must leave a change, from now to then, alone.
func (r *repository) keeps(c change) bool {
	if len(r.others) == 0 {
		return false
	}
	name := strings.TrimPrefix(c.path[len(r.dir):], "/")
	first, _, _ := strings.Cut(name, "/")
	missing := c.from.kind == absent
	switch {
	case name == "":
		return c.to.kind != directory
	case first == "objects" || first == "lfs":
		return !missing || strings.Contains(name, "commit-graph") || strings.Contains(name, "multi-pack-index")
	case first == "reftable": // one file holds everyone's branches
		return true
	case first == "worktrees":
		return slices.ContainsFunc(r.others, func(gitDir string) bool { return gitDir != r.dir && policy.Within(c.path, gitDir) })
	case r.theirs[strings.TrimPrefix(name, "logs/")]:
		return true
	case !slices.Contains(r.others, r.dir):
		return false
	}
	name = strings.TrimPrefix(name, "logs/")
	if mains := []string{"refs/bisect", "refs/worktree", "refs/rewritten"}; slices.ContainsFunc(mains, func(dir string) bool { return policy.Within(name, dir) }) {
		return true
	}
	shared := policy.Within(name, "refs") || name == "packed-refs" || name == "logs"
	return !shared && (!missing || r.now["HEAD"] != "") // the rest is the main worktree's, unless all was deleted
}

// mergePacked returns packed-refs as it was then, but with the other worktrees'
// refs as it has them now.
func (r *repository) mergePacked(then, now []byte) []byte {
	lines := make(map[string]string)
	for i, data := range [][]byte{then, now} {
		var name string
		for line := range strings.Lines(string(data)) {
			if line[0] == '#' {
				continue
			} else if line[0] != '^' { // else it gives the commit of the tag above
				_, name, _ = strings.Cut(strings.TrimSpace(line), " ")
			}
			if r.theirs[name] == (i == 1) {
				lines[name] += line
			}
		}
	}
	var merged []byte // with no header, git assumes neither order nor peeling
	for _, name := range slices.Sorted(maps.Keys(lines)) {
		merged = append(merged, lines[name]...)
	}
	return merged
}
