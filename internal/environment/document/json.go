package document

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

// ParseJSON reads decoded text of any size as JSON with comments and trailing
// commas. Its error is an *Error.
func ParseJSON(text []byte) (*Value, error) {
	// The parser wants a line comment to end in a newline.
	c := cursor{text: append(text[:len(text):len(text)], '\n'), at: Position{1, 1}}
	if offset := overflow(c.text); offset >= 0 {
		return nil, tooDeep(c.seek(offset))
	}
	root, err := hujson.Parse(c.text)
	if err != nil {
		e := &Error{Message: err.Error()}
		if _, scanErr := fmt.Sscanf(e.Message, "hujson: line %d, column %d:", &e.Line, &e.Column); scanErr == nil {
			e.Message = strings.SplitN(e.Message, ": ", 3)[2]
		}
		// A bad literal is quoted whole, and may be a secret.
		if before, _, found := strings.Cut(e.Message, "invalid literal"); found {
			e.Message = before + `invalid literal; put text in double quotes and write \ as \\`
		}
		e.Message = "it is not valid JSON: " + e.Message
		return nil, e
	}
	return c.convert(root), nil
}

// overflow returns where the nesting passes MaxDepth, or -1. It runs first
// because the parser recurses without a limit.
func overflow(text []byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch rest := text[i:]; {
		case rest[0] == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case bytes.HasPrefix(rest, []byte("//")):
			i += bytes.IndexByte(rest, '\n')
		case bytes.HasPrefix(rest, []byte("/*")):
			end := bytes.Index(rest[2:], []byte("*/"))
			if end < 0 {
				return -1
			}
			i += end + 3
		case rest[0] == '{' || rest[0] == '[':
			if depth++; depth > MaxDepth {
				return i
			}
		case rest[0] == '}' || rest[0] == ']':
			depth--
		}
	}
	return -1
}

// A cursor turns rising offsets into positions in one pass.
type cursor struct {
	text   []byte
	offset int
	at     Position
}

func (c *cursor) seek(offset int) Position {
	for ; c.offset < offset; c.offset++ {
		if b := c.text[c.offset]; b == '\n' {
			c.at = Position{c.at.Line + 1, 1}
		} else if utf8.RuneStart(b) {
			c.at.Column++
		}
	}
	return c.at
}

func (c *cursor) convert(in hujson.Value) *Value {
	v := &Value{Position: c.seek(in.StartOffset)}
	switch in := in.Value.(type) {
	case *hujson.Object:
		v.Kind = Object
		for _, m := range in.Members {
			key := c.convert(m.Name)
			v.Members = append(v.Members, Member{key.Position, key.Text, c.convert(m.Value)})
		}
	case *hujson.Array:
		v.Kind = List
		for _, item := range in.Elements {
			v.Items = append(v.Items, c.convert(item))
		}
	case hujson.Literal:
		v.Text = in.String()
		switch in.Kind() {
		case '"':
			v.Kind = String
		case '0':
			v.Kind = Number
		case 'n':
			v.Kind = Null
		default:
			v.Kind = Bool
		}
	}
	return v
}
