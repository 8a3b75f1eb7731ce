package filetool

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxEntries bounds the walk of one search.
const maxEntries = 500_000

// A walker visits the files below a directory, following no links.
type walker struct {
	root      string
	gitignore bool                                  // leave out what .gitignore files do
	enter     func(dir string) bool                 // nil enters all
	visit     func(name string, e fs.DirEntry) bool // false ends the walk

	seen, unreadable int
	ended            bool
}

// walk takes names relative to the root. Only its own failure to list dir is
// an error; failures further down are counted.
func (w *walker) walk(dir string, rules []ignoreRule) error {
	entries, err := os.ReadDir(w.full(dir))
	if err != nil {
		return err
	}
	if w.gitignore {
		if text, err := readAll(w.full(path.Join(dir, ".gitignore")), 1<<20); err == nil {
			rules = slices.Concat(rules, parseIgnore(dir, string(text)))
		}
	}
	for _, e := range entries {
		name := path.Join(dir, e.Name())
		w.seen++
		switch {
		case w.ended || w.seen > maxEntries:
			return nil
		case e.Name() == ".git" || ignored(rules, name, e.IsDir()):
		case !e.IsDir():
			w.ended = !w.visit(name, e)
		case (w.enter == nil || w.enter(name)) && w.walk(name, rules) != nil:
			w.unreadable++
		}
	}
	return nil
}

func (w *walker) full(name string) string { return strings.TrimSuffix(w.root, "/") + "/" + name }

// finish returns the page with a word on everything that it lacks.
func (w *walker) finish(out *page, limitName string) []byte {
	if out.Len() == 0 {
		out.WriteString("No matches\n")
	}
	if out.ended {
		fmt.Fprintf(out, "(there are more: narrow the search, or raise %s)\n", limitName)
	}
	if w.seen > maxEntries {
		fmt.Fprintf(out, "(stopped at the limit of %d files: search a smaller directory)\n", maxEntries)
	}
	if w.unreadable > 0 {
		fmt.Fprintf(out, "(%d left out as unreadable or over %d MiB)\n", w.unreadable, maxFile>>20)
	}
	return out.Bytes()
}

// An ignoreRule is a line of a .gitignore file.
type ignoreRule struct {
	dir, pattern     string // dir is empty or ends in a slash
	negated, dirOnly bool
}

func parseIgnore(dir, text string) []ignoreRule {
	if dir != "" {
		dir += "/"
	}
	var rules []ignoreRule
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		if line = strings.TrimRight(line, " \r\n"); line == "" || line[0] == '#' {
			continue
		}
		r := ignoreRule{dir: dir}
		line, r.negated = strings.CutPrefix(line, "!")
		line, r.dirOnly = strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		// git has no alternatives.
		r.pattern = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(line, "/"))
		if doublestar.ValidatePattern(r.pattern) {
			rules = append(rules, r)
		}
	}
	return rules
}

func ignored(rules []ignoreRule, name string, isDir bool) bool {
	for _, r := range slices.Backward(rules) {
		if (isDir || !r.dirOnly) && doublestar.MatchUnvalidated(r.pattern, strings.TrimPrefix(name, r.dir)) {
			return !r.negated
		}
	}
	return false
}
