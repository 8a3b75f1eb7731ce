// Package printable keeps text from a sandbox, a server or a file name from
// driving the user's terminal or forging a line of usher's output.
package printable

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Is reports whether every character of s shows as itself.
func Is(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}

// Quote returns s as it is if it is printable, and otherwise as a Go string.
func Quote(s string) string {
	if Is(s) {
		return s
	}
	return strconv.Quote(s)
}
