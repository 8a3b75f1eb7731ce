package seat

import (
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/parser"
)

// Chat is easier to read in short messages, and servers refuse a fourth in a row.
const (
	partLength  = 400
	longestPart = 800
	mostParts   = 3
)

// split cuts a reply into parts of about limit characters, between blocks.
// Only plain prose is cut further, between sentences and then words.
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
		pieces := []string{block.text}
		if block.prose {
			pieces = cut(block.text, limit, "\n", ". ", "? ", "! ", " ")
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

// A block is a top-level block of CommonMark, with the blank lines after it.
type block struct {
	text  string
	prose bool // a paragraph with no markup, which reads the same in pieces
}

// blocks returns those of a text, which join up to it.
func blocks(text string) []block {
	var all []block
	start, paragraph := 0, true
	end := func(at int) {
		if at > start {
			all = append(all, block{text[start:at], paragraph && !strings.ContainsAny(text[start:at], "`*_~[<|")})
			start = at
		}
	}
	for node := range blockParser().Parse([]byte(text)).Children() {
		end(strings.LastIndexByte(text[:max(node.Pos(), 0)], '\n') + 1)
		paragraph = node.Kind() == ast.KindParagraph
	}
	end(len(text))
	return all
}

var blockParser = sync.OnceValue(func() parser.Parser { return parser.New() })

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
	if utf8.RuneCountInString(parts[0]) <= longestPart {
		return parts[0]
	}
	return "The full reply is attached."
}
