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

// Line returns the words of text on one line of about 600 bytes at most.
func Line(text string) string { return LineOf(text, 600) }

// LineOf is Line with another limit.
func LineOf(text string, longest int) string {
	if len(text) > longest {
		text = text[:longest] + "..."
	}
	words := strings.FieldsFunc(strings.ToValidUTF8(text, ""), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return strings.Join(words, " ")
}

// Text removes whatever would drive a terminal, apart from tabs and newlines.
// A colour or a cursor move goes whole.
func Text(text string) string {
	parts := strings.Split(text, "\x1b[")
	for i, part := range parts[1:] {
		parts[i+1] = part[strings.IndexFunc(part, func(r rune) bool { return r >= '@' && r <= '~' })+1:]
	}
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && !unicode.IsGraphic(r) {
			return -1
		}
		return r
	}, strings.Join(parts, ""))
}
