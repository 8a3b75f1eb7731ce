package policy

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// EscapeGlob returns the pattern that matches s and nothing else.
func EscapeGlob(s string) string {
	const special = `*?[]{}\`
	if !strings.ContainsAny(s, special) {
		return s
	}
	var out strings.Builder
	for i := range len(s) {
		if strings.IndexByte(special, s[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(s[i])
	}
	return out.String()
}

// SplitGlob returns the directory before a pattern's first wildcard, as a
// plain path, and the rest of the pattern.
func SplitGlob(pattern string) (dir, rest string) {
	dir, rest = doublestar.SplitPattern(pattern)
	return strings.ReplaceAll(dir, `\\`, `\`), rest // the one escape that doublestar leaves
}

// Alternatives returns the patterns without braces that together match what a
// valid one does, in the syntax of path.Match. It stops once past MaxRules.
func Alternatives(pattern string) []string {
	open, depth, inClass := 0, 0, false
	var commas []int
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case inClass:
			inClass = c != ']'
		case c == '[':
			if inClass = true; strings.HasPrefix(pattern[i:], "[!") {
				pattern = pattern[:i+1] + "^" + pattern[i+2:]
			}
		case c == '{':
			if depth++; depth == 1 {
				open = i
			}
		case c == ',' && depth == 1:
			commas = append(commas, i)
		case c == '}' && depth > 1:
			depth--
		case c == '}' && depth == 1:
			var all []string
			from := open
			for _, to := range append(commas, i) {
				if len(all) <= MaxRules {
					all = append(all, Alternatives(pattern[:open]+pattern[from+1:to]+pattern[i+1:])...)
				}
				from = to
			}
			return all
		}
	}
	return []string{pattern}
}
