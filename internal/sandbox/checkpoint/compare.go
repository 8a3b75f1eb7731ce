package checkpoint

import (
	"context"
	"fmt"
	"strings"

	"github.com/usher/usher/internal/policy"
)

// A change is a path at which two states differ.
type change struct {
	path     string // absolute
	from, to entry
	gitDir   string // the git directory that it is or lies in, if any
}

// known is false if a side was skipped, so that nothing below it can be compared.
func (c change) known() bool { return c.from.kind != skipped && c.to.kind != skipped }

// compare visits the changes in the roots that both states have, a directory
// before what is in it. Below a change it goes on only if visit returns true.
func (o *objects) compare(ctx context.Context, from, to []root, visit func(change) bool) error {
	var walk func(c change) error
	walk = func(c change) error {
		if c.from.why == separate || c.to.why == separate || !c.from.same(c.to) && !visit(c) {
			return nil
		}
		if c.from.kind == c.to.kind && c.from.hash == c.to.hash {
			return nil
		}
		before, err := o.children(c.from)
		if err != nil {
			return err
		}
		after, err := o.children(c.to)
		for err == nil && len(before)+len(after) > 0 {
			child, name := change{gitDir: c.gitDir}, ""
			takeBefore := len(after) == 0 || len(before) > 0 && before[0].name <= after[0].name
			takeAfter := len(before) == 0 || len(after) > 0 && after[0].name <= before[0].name
			if takeBefore {
				child.from, name, before = before[0], before[0].name, before[1:]
			}
			if takeAfter {
				child.to, name, after = after[0], after[0].name, after[1:]
			}
			if child.from == child.to {
				continue
			}
			if child.path = c.path + "/" + name; name == ".git" && c.gitDir == "" {
				child.gitDir = child.path
			}
			if err = context.Cause(ctx); err == nil {
				err = walk(child)
			}
		}
		return err
	}
	for i, r := range from {
		other := findRoot(to, r.Path)
		if other == nil || other.Tree == r.Tree {
			continue
		}
		c := change{path: string(r.Path)}
		if r.Git {
			c.gitDir = c.path
		}
		var err error
		if c.from, err = o.top(&from[i]); err != nil {
			return err
		}
		if c.to, err = o.top(other); err != nil {
			return err
		}
		if err := walk(c); err != nil {
			return err
		}
	}
	return nil
}

// lookup returns the entry at an absolute path.
func (o *objects) lookup(roots []root, path string) (e entry, err error) {
	var deepest *root
	for i, r := range roots {
		if policy.Within(path, string(r.Path)) && (deepest == nil || len(r.Path) > len(deepest.Path)) {
			deepest = &roots[i]
		}
	}
	if e, err = o.top(deepest); err != nil || deepest == nil {
		return e, err
	}
	for name := range strings.SplitSeq(path[len(deepest.Path):], "/") {
		if name != "" {
			children, err := o.children(e)
			if err != nil {
				return entry{}, err
			}
			e = children.find(name)
		}
	}
	return e, nil
}

// text returns the content of a file that is no larger than limit, or else nil.
func (o *objects) text(roots []root, path string, limit int64) []byte {
	e, err := o.lookup(roots, path)
	if err != nil || e.kind != regular || e.size > limit {
		return nil
	}
	data, _ := o.read(e.hash) // whatever needs the content itself reports this
	return data
}

// A Summary says what changed and how much.
type Summary struct {
	Files   int `json:"files"`
	Added   int `json:"added"` // lines
	Removed int `json:"removed"`
	// Uncounted says that there was too much to count the lines of.
	Uncounted  bool     `json:"uncounted,omitempty"`
	Repository bool     `json:"repository,omitempty"` // git's own files changed
	Paths      []string `json:"paths,omitempty"`      // the first few
}

// Empty reports whether nothing changed.
func (s Summary) Empty() bool { return s.Files == 0 && !s.Repository }

func (s Summary) String() string {
	switch {
	case s.Empty():
		return "nothing changed"
	case s.Files == 0:
		return "the repository changed"
	}
	text := count(s.Files, "file")
	if s.Repository {
		text += " and the repository"
	}
	if text += " changed"; s.Added+s.Removed > 0 {
		text += fmt.Sprintf(", +%d -%d", s.Added, s.Removed)
	}
	return text
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

const summaryPaths = 3

func (s *Summary) add(f File) {
	s.Files, s.Added, s.Removed = s.Files+1, s.Added+f.Added, s.Removed+f.Removed
	if len(s.Paths) < summaryPaths {
		s.Paths = append(s.Paths, f.Path)
	}
}

// summaryBudget bounds what is read to count lines, while a reply may be waiting.
const summaryBudget = 8 << 20

// summarize also reports whether anything changed that deserves a checkpoint.
func (t *session) summarize(from, to []root) (s Summary, changed bool, err error) {
	budget := int64(summaryBudget)
	err = t.objects.compare(t.ctx, from, to, func(c change) bool {
		if c.from.kind == absent && c.to.why == rebuildable {
			return false
		}
		changed = true
		if c.gitDir != "" {
			s.Repository = true
			return false
		}
		if f, listed := t.describe(c); listed {
			if budget -= onDisk(min(f.from.size, maxText)) + onDisk(min(f.to.size, maxText)); budget > 0 {
				_ = t.objects.countLines(&f) // a diff reports this
			}
			s.add(f)
		}
		return c.known()
	})
	if budget <= 0 {
		s.Added, s.Removed, s.Uncounted = 0, 0, true
	}
	return s, changed, err
}
