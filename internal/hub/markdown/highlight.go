package markdown

import (
	"html/template"
	"strings"
	"unicode/utf8"
)

// Highlight returns code with its parts in spans. The text within the markup
// is exactly the code. A language that it does not know is left plain.
func Highlight(name, code string) template.HTML {
	var out strings.Builder
	next := tokenizer(strings.ToLower(name))
	for at := 0; at < len(code); {
		class, length := next(code, at)
		if text := escape(code[at : at+length]); class == "" {
			out.WriteString(text)
		} else {
			out.WriteString(`<span class="` + class + `">` + text + "</span>")
		}
		at += length
	}
	return template.HTML(out.String())
}

// tokenizer returns a function that gives the class and the length, never zero, of the token at an offset.
func tokenizer(name string) func(code string, at int) (class string, length int) {
	if name == "diff" || name == "patch" {
		return diffLine
	}
	for i := range languages {
		if listed(languages[i].names, name) {
			return languages[i].token
		}
	}
	return func(code string, at int) (string, int) { return "", len(code) - at }
}

func listed(list, word string) bool { return strings.Contains(list, " "+word+" ") }

// through returns the length of text up to the end of a mark, or all of it if there is none.
func through(text, mark string) int {
	if i := strings.Index(text, mark); i >= 0 {
		return i + len(mark)
	}
	return len(text)
}

func diffLine(code string, at int) (class string, length int) {
	rest := code[at:]
	switch {
	case strings.HasPrefix(rest, "@@"), strings.HasPrefix(rest, "+++ "), strings.HasPrefix(rest, "--- "), strings.HasPrefix(rest, "diff "):
		class = "hunk"
	case rest[0] == '+':
		class = "added"
	case rest[0] == '-':
		class = "removed"
	}
	return class, through(rest, "\n")
}

func (l *language) token(code string, at int) (class string, length int) {
	rest := code[at:]
	switch {
	// In a shell, $# and a#b start no comment.
	case l.comment != "" && strings.HasPrefix(rest, l.comment) && (l.comment != "#" || at == 0 || code[at-1] <= ' '):
		return "comment", through(rest, "\n")
	case l.open != "" && strings.HasPrefix(rest, l.open):
		return "comment", len(l.open) + through(rest[len(l.open):], l.end)
	}
	if length = l.quoted(rest); length > 0 {
		class = "string"
	} else if length = l.word(rest); length > 0 {
		class = l.classOf(rest[:length], rest[length:])
	} else {
		_, length = utf8.DecodeRuneInString(rest)
		return "", length
	}
	if after := strings.TrimLeft(rest[length:], " "); l.keys && after != "" && (after[0] == ':' || after[0] == '=') && !strings.HasPrefix(after, "://") {
		class = "name"
	}
	return class, length
}

func (l *language) word(text string) int {
	number := text[0] >= '0' && text[0] <= '9'
	for i, r := range text {
		if !isAlphanumeric(r) && r != '_' && (r != '.' || !number) && (r != '-' || !l.keys || i == 0) {
			return i
		}
	}
	return len(text)
}

func (l *language) classOf(word, after string) string {
	switch {
	case word[0] >= '0' && word[0] <= '9':
		return "number"
	case listed(l.keywords, word) || l.anyCase && listed(l.keywords, strings.ToLower(word)):
		return "keyword"
	case strings.HasPrefix(after, "("):
		return "name"
	}
	return ""
}

// quoted returns the length of the string that text starts with, or zero.
func (l *language) quoted(text string) int {
	for mark := range strings.FieldsSeq(l.long) {
		if strings.HasPrefix(text, mark) {
			if length := l.closed(text, mark); length > 0 {
				return length
			}
			return len(text)
		}
	}
	const longestString, longestChar = 2000, 12
	switch {
	case strings.Contains(l.quotes, text[:1]):
		text = text[:min(len(text), longestString)]
	case l.chars && text[0] == '\'' && len(text) > 2 && (text[1] == '\\' || text[1] >= utf8.RuneSelf || text[2] == '\''):
		text = text[:min(len(text), longestChar)]
	default:
		return 0
	}
	return l.closed(text[:through(text, "\n")], text[:1])
}

// closed returns the length of text, which starts with a mark, through the next one. It is zero if there is none.
func (l *language) closed(text, mark string) int {
	escapes := !strings.Contains(l.raw, mark)
	for i := len(mark); i < len(text); i++ {
		if text[i] == '\\' && escapes {
			i++
		} else if strings.HasPrefix(text[i:], mark) {
			return i + len(mark)
		}
	}
	return 0
}
