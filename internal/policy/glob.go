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
