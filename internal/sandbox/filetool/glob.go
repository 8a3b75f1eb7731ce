package filetool

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
)

// GlobArgs are the arguments of the Glob tool.
type GlobArgs struct {
	Pattern string `json:"pattern" jsonschema:"A pattern such as **/*.go or src/*.{js,ts}"`
	Path    string `json:"path,omitempty" jsonschema:"The directory to search (default: the workspace)"`
	Limit   int    `json:"limit,omitempty" jsonschema:"The most files to list (default 200)"`
}

// splitGlob moves the pattern's fixed start into the directory to search.
func splitGlob(dir, pattern string) (root, rest string) {
	root, rest = doublestar.SplitPattern(pattern)
	if path.IsAbs(root) || root == "~" || strings.HasPrefix(root, "~/") {
		return root, rest
	}
	return path.Join(dir, root), rest
}

func (a GlobArgs) run(root string) ([]byte, error) {
	if a.Pattern == "" || !doublestar.ValidatePattern(a.Pattern) {
		return nil, fmt.Errorf("%q is not a valid pattern", a.Pattern)
	}
	type match struct {
		name    string
		changed time.Time
	}
	var matches []match
	w := walker{root: root}
	w.enter = func(dir string) bool {
		return strings.Contains(a.Pattern, "**") || strings.Count(dir, "/") < strings.Count(a.Pattern, "/")
	}
	w.visit = func(name string, e fs.DirEntry) bool {
		if doublestar.MatchUnvalidated(a.Pattern, name) {
			if info, err := e.Info(); err == nil {
				matches = append(matches, match{name, info.ModTime()})
			}
		}
		return true
	}
	if err := w.walk("", nil); err != nil {
		return nil, err
	}
	slices.SortFunc(matches, func(a, b match) int { return cmp.Or(b.changed.Compare(a.changed), cmp.Compare(a.name, b.name)) })
	out := page{room: positiveOr(a.Limit, 200)}
	for _, m := range matches {
		if !out.add("%s", w.full(m.name)) {
			break
		}
	}
	return w.finish(&out, "limit"), nil
}
