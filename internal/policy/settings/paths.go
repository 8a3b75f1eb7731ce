package settings

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
)

const (
	maxPath = 4096
	// maxBranches bounds the ** and { in a pattern, as each multiplies the work.
	maxBranches = 6
)

// A writtenPath is a path as it was written, split from the directory that it starts at.
type writtenPath struct {
	base    string // holds no pattern; "" when there is none to start at
	rest    string
	literal bool // rest holds no pattern either
	escapes bool // a backslash makes the next character ordinary
}

// anchor reads a path that is absolute, starts with ~, or follows base.
func (f *file) anchor(text, base string) writtenPath {
	switch {
	case text == "~" || strings.HasPrefix(text, "~/"):
		return writtenPath{base: f.dirs.Home, rest: text[1:]}
	case strings.HasPrefix(text, "/"):
		return writtenPath{base: "/", rest: text}
	default:
		return writtenPath{base: base, rest: text}
	}
}

// paths returns the reader of a list of paths and patterns.
func (f *file) paths(kind policy.Kind) func(*node) {
	return f.texts(func(n *node) { f.addPath(n, kind, f.root, false) })
}

func (f *file) addPath(n *node, kind policy.Kind, base string, literal bool) {
	for _, text := range f.spellings(n, kind, n.Text) {
		at := f.anchor(text, base)
		at.literal = literal
		f.addWritten(n, kind, at)
	}
}

// directory reads an entry of additionalDirectories, which is never a pattern.
func (f *file) directory(n *node) {
	if f.spellings(n, policy.Write, n.Text) == nil {
		return
	}
	dir := f.dirs.Expand(strings.TrimSuffix(n.Text, "/**"))
	if dir == "" {
		dir = "/"
	}
	if strings.Contains(dir, "*") && !survey.Exists(f.dirs.Abs(dir, f.root)) {
		f.skip(n, policy.Write, "additionalDirectories takes no patterns; name each directory")
	} else if f.mayGrant(n, policy.Write, f.dirs.Abs(dir, f.root)) {
		f.added = append(f.added, policy.Rule{Target: dir, Source: n.Pos.String(), Imported: f.dialect != usher})
	}
}

func (f *file) mayGrant(n *node, kind policy.Kind, target string) bool {
	if target == "/" && f.layer.Origin == policy.Project {
		f.skip(n, kind, wholeDisk)
		return false
	}
	// People write such rules to be rid of prompts, with no sandbox in mind.
	if f.place == inUser && f.dialect != usher && kind == policy.Write && policy.Within(f.dirs.Home, target) {
		f.warnAs(policy.Grave, n, "%.80q makes your real home writable in every sandbox; narrow it, or pass --no-import", n.Text)
	}
	return true
}

const wholeDisk = "a project cannot grant the whole disk; name the directories that it needs"

// spellings returns the paths that an entry stands for, and diagnoses one that
// would name another file than was meant. A grant is only ever taken as written.
func (f *file) spellings(n *node, kind policy.Kind, text string) []string {
	foreign := strings.HasPrefix(text, `\`) || len(text) > 2 && text[1] == ':' && (text[2] == '\\' || text[2] == '/')
	better, why := respell(text)
	var err error
	switch {
	case strings.TrimSpace(text) == "":
		err = errors.New(`a path cannot be empty; write "." for the project`)
	case len(text) > maxPath:
		err = fmt.Errorf("a path is longer than the limit of %d bytes", maxPath)
	case strings.ContainsFunc(text, func(r rune) bool { return r < ' ' }):
		err = fmt.Errorf("%q holds a control character; separate directories with /", text)
	case foreign:
		f.skip(n, kind, "it is a Windows path")
		return nil
	case better != "" && f.dialect != usher && !kind.IsGrant():
		f.report(policy.Warning, n, "%.80q: %s; usher reads it as %.80q", text, why, better)
		if survey.Exists(f.dirs.Abs(text, f.root)) {
			return []string{better, text} // a sandbox may have made that file, to divert the deny
		}
		return []string{better}
	case why == "" || survey.Exists(f.dirs.Abs(text, f.root)):
		return []string{text}
	case better == "":
		err = fmt.Errorf("%q: %s; write the path itself, or start it with ~/", text, why)
	default:
		err = fmt.Errorf("%q: %s; write %q", text, why, better)
	}
	f.reject(n, kind, err)
	return nil
}

// respell says why a path is suspect, and how it should be written if that is clear.
func respell(text string) (better, why string) {
	first, _, _ := strings.Cut(text, "/")
	isName := func(s string) bool {
		return s != "" && strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
	}
	switch {
	case text != strings.TrimSpace(text):
		return strings.TrimSpace(text), "it starts or ends with a blank"
	case first == "$HOME" || first == "${HOME}":
		return "~" + text[len(first):], "variables are not expanded"
	case strings.Contains(text, "${") || strings.Contains(text, "/$USER/") || strings.HasPrefix(first, "$") && isName(first[1:]) ||
		strings.HasPrefix(first, "%") && strings.Count(first, "%") == 2:
		return "", "variables are not expanded"
	case strings.HasPrefix(first, "~") && isName(first[1:]):
		return "", "~ stands only for your own home"
	}
	for i := range len(text) - 1 {
		if text[i] == '\\' && !isEscaped(text[i+1]) {
			return strings.ReplaceAll(text, `\`, "/"), "a backslash does not separate directories"
		}
	}
	return "", ""
}

// isEscaped reports whether a backslash before c is an escape in a permission rule.
func isEscaped(c byte) bool { return strings.IndexByte(`[](){}!#? `, c) >= 0 }

// addWritten adds the rules for a path or a pattern.
func (f *file) addWritten(n *node, kind policy.Kind, at writtenPath) {
	if at.base == "" {
		f.add(n, policy.Rule{Kind: kind, Target: n.Text}.Ignore("there is no workspace for it to follow"))
		return
	}
	if !at.literal && strings.Count(at.rest, "**")+strings.Count(at.rest, "{") > maxBranches {
		f.reject(n, kind, fmt.Errorf("a pattern has more ** and { than the limit of %d; split it up", maxBranches))
		return
	}
	// Brackets and braces occur in real names. A grant takes them as no more
	// than that; a deny covers the name and the pattern alike.
	readings := []string{"*?"}
	switch {
	case at.literal:
		readings = []string{""}
	case kind.IsGrant():
	case f.dialect == usher:
		readings = append(readings, "*?[]", "*?{}", "*?[]{}")
	default:
		readings = append(readings, "*?[]")
		if _, group, _ := strings.Cut(at.rest, "{"); strings.Contains(group, ",") && strings.Contains(at.rest, "*") {
			f.report(policy.Warning, n, "%.80q: braces are ordinary characters in %s's patterns; list each form", n.Text, f.dialect)
		}
	}
	seen := make(map[string]bool)
	for _, special := range readings {
		target, glob := at.target(special)
		r := policy.Rule{Kind: kind, Target: target, Glob: glob, Additive: kind == policy.Read && f.dialect != usher}
		if seen[ruleKey(r)] || glob && !doublestar.ValidatePattern(target) {
			continue
		}
		seen[ruleKey(r)] = true
		if start, _ := policy.SplitGlob(target); glob && start == "/" && kind.IsGrant() {
			f.skip(n, kind, "matching it would scan the whole disk; start it with a directory")
			return
		}
		if !kind.IsGrant() || f.mayGrant(n, kind, target) {
			f.add(n, r)
		}
	}
}

// target returns the absolute path, or the pattern if any of the special
// characters occur.
func (s writtenPath) target(special string) (target string, glob bool) {
	rest := s.rest
	if !s.literal {
		rest = wholeDir(rest)
	}
	var plain, pattern strings.Builder
	for i := 0; i < len(rest); i++ {
		escaped := s.escapes && rest[i] == '\\' && i+1 < len(rest) && isEscaped(rest[i+1])
		if escaped {
			i++
		}
		c := rest[i : i+1]
		plain.WriteString(c)
		if !escaped && strings.Contains(special, c) {
			glob = glob || strings.Contains("*?[{", c)
			pattern.WriteString(c)
		} else {
			pattern.WriteString(policy.EscapeGlob(c))
		}
	}
	if glob {
		return path.Join(policy.EscapeGlob(s.base), pattern.String()), true
	}
	return path.Join(s.base, plain.String()), false
}

// wholeDir turns a pattern for all that a directory holds into the directory,
// which needs no scan and covers later files too.
func wholeDir(pattern string) string {
	for rest := "/" + pattern; ; {
		short := strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(rest, "/"), "/**/*"), "/**")
		if short == rest {
			return strings.TrimPrefix(rest, "/")
		}
		rest = short
	}
}
