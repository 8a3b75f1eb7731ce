package gitremote

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	heads      = "refs/heads/"
	maxRefName = 1024
)

// Patterns name branches. As in a refspec, * stands for any text, slashes too.
type Patterns []string

// ParsePattern checks a pattern as the user typed it.
func ParsePattern(typed string) (string, error) {
	pattern := strings.TrimPrefix(typed, heads)
	if strings.HasPrefix(pattern, "refs/") {
		return "", fmt.Errorf("%q is not a branch, and only branches can be pushed; write a name or a pattern such as 'agent/*'", typed)
	}
	if !validBranch(strings.ReplaceAll(pattern, "*", "x")) {
		return "", fmt.Errorf("%q is not a branch name; write a name, or a pattern in which * stands for any text, such as 'agent/*'", typed)
	}
	return pattern, nil
}

// Match reports whether branch is a valid name that fits one of the patterns.
func (p Patterns) Match(branch string) bool {
	// No name holds a space, and path.Match lets * cross one.
	flat := func(name string) string { return strings.ReplaceAll(name, "/", " ") }
	return validBranch(branch) && slices.ContainsFunc(p, func(pattern string) bool {
		matched, _ := path.Match(flat(pattern), flat(branch))
		return matched
	})
}

// validBranch follows git-check-ref-format(1). It also refuses the names that
// git would take for another ref or for an option.
func validBranch(name string) bool {
	if len(name) > maxRefName || !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return false
	}
	if strings.ContainsAny(name, ` ~^:?*[\`) || strings.Contains(name, "..") || strings.Contains(name, "@{") || strings.HasSuffix(name, ".") {
		return false
	}
	if name == "@" || strings.EqualFold(name, "HEAD") || strings.HasPrefix(name, "refs/") || strings.HasPrefix(name, "-") {
		return false
	}
	return !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock")
	})
}
