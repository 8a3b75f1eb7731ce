package checkpoint

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/policy"
)

// canRebuild reports whether a directory of that name is one that a tool fills.
func canRebuild(name string) bool {
	switch name {
	case "node_modules", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", "target", ".gradle", ".dart_tool", ".zig-cache",
		".venv", "venv", "__pycache__", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache":
		return true
	}
	return false
}

// Bounds on one ignore file.
const (
	maxIgnoreSize  = 256 << 10
	maxIgnoreStars = 8 // in a pattern, as matching can take exponential time
)

// An ignorer tells what git ignores in a work tree, by the rules of gitignore(5).
type ignorer struct {
	top    string
	read   func(path string) []byte
	global []ignoreRule // the user's own, which rank lowest

	mu    sync.Mutex
	rules map[string][]ignoreRule // of each directory
}

type ignoreRule struct {
	glob             string // relative to the rule's directory
	negated, dirOnly bool
}

func parseIgnore(data []byte) (rules []ignoreRule) {
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
			line = line[:len(line)-1]
		}
		if line == "" || line[0] == '#' || strings.Count(line, "*") > maxIgnoreStars {
			continue
		}
		var r ignoreRule
		line, r.negated = strings.CutPrefix(line, "!")
		line, r.dirOnly = strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		if strings.HasSuffix(line, "/**") {
			line += "/*" // what is inside, and not the directory
		}
		r.glob = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(line, "/"))
		if doublestar.ValidatePattern(r.glob) {
			rules = append(rules, r)
		}
	}
	return rules
}

func (g *ignorer) rulesOf(dir string) []ignoreRule {
	g.mu.Lock()
	defer g.mu.Unlock()
	rules, known := g.rules[dir]
	if !known {
		rules = slices.Concat(parseIgnore(g.read(dir+"/.git/info/exclude")), parseIgnore(g.read(dir+"/.gitignore")))
		if dir == g.top {
			rules = slices.Concat(g.global, rules)
		}
		if g.rules == nil {
			g.rules = make(map[string][]ignoreRule)
		}
		g.rules[dir] = rules
	}
	return rules
}

// ignores reports whether a path, or a directory above it, is ignored.
func (g *ignorer) ignores(path string, isDir bool) bool {
	line := policy.Lineage(path)
	line = line[max(0, slices.Index(line, g.top)):]
	for i := 1; i < len(line); i++ {
		ignored := false
		for _, dir := range line[:i] {
			for _, r := range g.rulesOf(dir) {
				if (!r.dirOnly || isDir || i < len(line)-1) && doublestar.MatchUnvalidated(r.glob, strings.TrimPrefix(line[i][len(dir):], "/")) {
					ignored = !r.negated
				}
			}
		}
		if ignored {
			return true
		}
	}
	return false
}

// readSmall returns the start of a regular file that no link leads to.
func readSmall(path string) []byte {
	fd, err := openPath(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil
	}
	f := os.NewFile(uintptr(fd), path)
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(f, maxIgnoreSize)) // with fewer rules, more is recorded
	return data
}

// workTree returns the top of the work tree that holds dir, or dir if none does.
func workTree(dir string) string {
	for at := dir; at != "/"; at = filepath.Dir(at) {
		if _, err := os.Lstat(at + "/.git"); err == nil {
			return at
		}
	}
	return dir
}
