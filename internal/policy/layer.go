package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Layer holds the rules from one source.
type Layer struct {
	Origin Origin // Resolve gives it to each rule
	Rules  []Rule
	Notes  []Note
}

// Add appends a rule for each target.
func (l *Layer) Add(kind Kind, source string, targets ...string) {
	for _, target := range targets {
		l.Rules = append(l.Rules, Rule{Kind: kind, Target: target, Source: source})
	}
}

// Hold appends a Protect rule for each target, under which writes are held.
func (l *Layer) Hold(holding Holding, source string, targets ...string) {
	for _, target := range targets {
		l.Rules = append(l.Rules, Rule{Kind: Protect, Target: target, Source: source, Holding: holding})
	}
}

// Warn appends a warning.
func (l *Layer) Warn(source, format string, args ...any) {
	l.WarnAs(Minor, source, format, args...)
}

// WarnAs appends a warning of a given rank.
func (l *Layer) WarnAs(rank Rank, source, format string, args ...any) {
	l.Notes = append(l.Notes, Note{Level: Warning, Source: source, Message: fmt.Sprintf(format, args...), Rank: rank})
}

// AddDirs returns a copy of l in which each of dirs is a writable root, and
// whether any was new. Each dir gives the Target and Source of its rule.
// A relative one is resolved against base, or dropped with a note when base
// is empty.
func AddDirs(l Layer, base string, dirs ...Rule) (Layer, bool) {
	out := Layer{Origin: l.Origin, Rules: slices.Clone(l.Rules), Notes: slices.Clone(l.Notes)}
	roots := make(map[string]bool)
	for _, r := range l.Rules {
		if r.Kind == Write && r.Active() {
			roots[r.Target] = true
		}
	}
	for _, dir := range dirs {
		if !path.IsAbs(dir.Target) {
			if base == "" {
				out.Warn(dir.Source, "%q is relative and there is no directory to resolve it against; write an absolute path", dir.Target)
				continue
			}
			dir.Target = path.Join(base, dir.Target)
		}
		dir.Kind, dir.Target = Write, path.Clean(dir.Target)
		if !roots[dir.Target] {
			roots[dir.Target] = true
			out.Rules = append(out.Rules, dir)
		}
	}
	return out, len(out.Rules) > len(l.Rules)
}

// A Link is a symbolic link.
type Link struct{ Path, Target string }

// Within reports whether the clean absolute path p is dir or lies below it.
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// Lineage returns the clean absolute path p and its ancestors, from "/" down.
func Lineage(p string) []string {
	line := append(make([]string, 0, strings.Count(p, "/")+1), "/")
	for i := 1; i < len(p); i++ {
		if p[i] == '/' {
			line = append(line, p[:i])
		}
	}
	if p != "/" {
		line = append(line, p)
	}
	return line
}
