package seat

import (
	"strings"
	"unicode/utf8"
)

// Chat is easier to read in short messages, and servers refuse a fourth in a row.
const (
	partLength    = 400
	longestPart   = 800
	mostParts     = 3
	codeFenceMark = "```"
)

// split cuts a reply into parts of about limit characters, between paragraphs
// if it can, then sentences, then words. A code fence stays whole.
func split(text string, limit int) []string {
	var parts []string
	var part strings.Builder
	length := 0
	flush := func() {
		if strings.TrimSpace(part.String()) != "" {
			parts = append(parts, strings.TrimRight(strings.TrimLeft(part.String(), "\n"), " \n"))
		}
		part.Reset()
		length = 0
	}
	for _, block := range blocks(text) {
		pieces := []string{block}
		if !isFence(block) {
			pieces = cut(block, limit, "\n", ". ", "? ", "! ", " ")
		}
		for _, piece := range pieces {
			if length+utf8.RuneCountInString(strings.TrimRight(piece, " \n")) > limit {
				flush()
			}
			part.WriteString(piece)
			length += utf8.RuneCountInString(piece)
		}
	}
	flush()
	return parts
}

func isFence(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), codeFenceMark) }

// blocks returns the paragraphs and code fences, which join up to the text.
func blocks(text string) []string {
	var all []string
	start, at, fenced := 0, 0, false
	end := func() {
		if at > start {
			all, start = append(all, text[start:at]), at
		}
	}
	for line := range strings.Lines(text) {
		fence := isFence(line)
		if fence && !fenced {
			end()
		}
		at += len(line)
		fenced = fenced != fence
		if !fenced && (fence || strings.TrimSpace(line) == "") {
			end()
		}
	}
	end()
	return all
}

// cut breaks text at the coarsest separators that give pieces within limit.
// A longer word, such as a URL, stays whole.
func cut(text string, limit int, separators ...string) []string {
	if len(separators) == 0 || utf8.RuneCountInString(text) <= limit {
		return []string{text}
	}
	var pieces []string
	for piece := range strings.SplitAfterSeq(text, separators[0]) {
		pieces = append(pieces, cut(piece, limit, separators[1:]...)...)
	}
	return pieces
}

// fitsChat reports whether parts can be posted as they are.
func fitsChat(parts []string) bool {
	for _, part := range parts {
		if utf8.RuneCountInString(part) > longestPart {
			return false
		}
	}
	return len(parts) <= mostParts
}

// opening returns the start of a long reply, to stand above its file.
func opening(parts []string) string {
	if first := parts[0]; utf8.RuneCountInString(first) <= partLength {
		return first
	} else if !isFence(first) {
		return string([]rune(first)[:partLength]) + "..."
	}
	return "The full reply is attached."
}
