package jsonfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tailscale/hujson"
)

// A Kind is a type of JSON value, named as a message would name it.
type Kind string

// The kinds of value.
const (
	Null   Kind = "null"
	Bool   Kind = "true or false"
	Number Kind = "a number"
	String Kind = "a string"
	Array  Kind = "a list"
	Object Kind = "an object"
)

// A Node is a value and its place in the file.
type Node struct {
	Kind     Kind
	Text     string  // a string's content, or another scalar as it is written
	Items    []*Node // of an array or an object, in order; a key may repeat
	Key      *Node   // set on an object's items
	Pos, End Position

	start, end int // offsets into the document's text
	comma      int // offset of the comma that follows, or 0
}

// Get returns the value under a path of keys, or nil. It accepts a nil Node.
func (n *Node) Get(keys ...string) *Node {
	if n == nil || len(keys) == 0 {
		return n
	}
	for _, item := range n.Items {
		if item.Key != nil && item.Key.Text == keys[0] {
			return item.Get(keys[1:]...)
		}
	}
	return nil
}

// A Document is a parsed file.
type Document struct {
	Root *Node
	text []byte
	tree hujson.Value
}

// Open reads and parses a file.
func Open(path string) (*Document, error) {
	raw, err := Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, raw)
}

// Parse reads the bytes of the named file. Its error is an *Error.
func Parse(name string, raw []byte) (*Document, error) {
	if len(raw) > MaxSize {
		return nil, tooLarge(name)
	}
	text, err := Decode(name, raw)
	if err != nil {
		return nil, err
	}
	at := newCursor(name, text)
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, &Error{at.at(0), "the file is empty; write {} in it, or remove it"}
	}
	if offset, problem := checkLimits(text); problem != "" {
		return nil, &Error{at.at(offset), problem}
	}
	// The line feed ends a comment on the last line.
	tree, err := hujson.Parse(append(text[:len(text):len(text)], '\n'))
	if err != nil {
		return nil, syntaxError(at, err)
	}
	return &Document{Root: convert(at, tree), text: text, tree: tree}, nil
}

// IsStrict reports whether the file has no comments and no trailing commas.
func (d *Document) IsStrict() bool { return d.tree.IsStandard() }

// JSON returns the document as standard JSON, for encoding/json.
func (d *Document) JSON() []byte {
	tree := d.tree.Clone()
	tree.Standardize()
	return tree.Pack()
}

// checkLimits runs first, since the parser recurses and builds the whole tree.
func checkLimits(text []byte) (offset int, problem string) {
	skipTo := func(from int, end string) int {
		if n := bytes.Index(text[from:], []byte(end)); n >= 0 {
			return from + n + len(end) - 1
		}
		return len(text)
	}
	var depth, values int
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '/':
			if bytes.HasPrefix(text[i:], []byte("//")) {
				i = skipTo(i, "\n")
			} else if bytes.HasPrefix(text[i:], []byte("/*")) {
				i = skipTo(i+2, "*/")
			}
		case '{', '[':
			values++
			if depth++; depth > maxDepth {
				return i, fmt.Sprintf("values are nested deeper than the limit of %d", maxDepth)
			}
		case '}', ']':
			depth--
		case ',':
			values++
		}
		if values > maxValues {
			return i, fmt.Sprintf("the file holds more values than the limit of %d", maxValues)
		}
	}
	return 0, ""
}

// syntaxError restates the parser's error, whose position is only in its text.
func syntaxError(at *cursor, err error) error {
	var line, column, offset int
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column)
	for ; line > 1 && offset < len(at.text); offset++ {
		if at.text[offset] == '\n' {
			line--
		}
	}
	offset += column - 1
	if line > 1 {
		offset = len(at.text)
	}
	message := errors.Unwrap(err).Error()
	switch literal, isLiteral := strings.CutPrefix(message, "invalid literal: "); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		message = "the file ends too early; look for a missing bracket or quote"
	case isLiteral && strings.HasPrefix(literal, `"`):
		message = `this string has a line break, a tab or a bad escape; close it with ", and write a backslash as \\`
	case isLiteral:
		message = fmt.Sprintf(`%.40q is not a value; put names and text in "double quotes"`, literal)
	case strings.Contains(message, `'\''`) || strings.ContainsAny(message, "“”‘’"):
		message += `; use plain "double quotes"`
	case strings.Contains(message, "'#'"):
		message += "; start a comment with //"
	}
	return &Error{at.at(offset), message}
}

func convert(at *cursor, v hujson.Value) *Node {
	n := &Node{Pos: at.at(v.StartOffset), start: v.StartOffset, end: v.EndOffset}
	switch value := v.Value.(type) {
	case *hujson.Object:
		n.Kind = Object
		for _, member := range value.Members {
			key := convert(at, member.Name)
			item := convert(at, member.Value)
			item.Key = key
			n.Items = append(n.Items, item)
		}
	case *hujson.Array:
		n.Kind = Array
		for _, element := range value.Elements {
			n.Items = append(n.Items, convert(at, element))
		}
	case hujson.Literal:
		n.Text = string(value)
		switch value.Kind() {
		case '"':
			if n.Kind, n.Text = String, n.Text[1:len(value)-1]; strings.Contains(n.Text, `\`) {
				n.Text = value.String()
			}
		case 't', 'f':
			n.Kind = Bool
		case 'n':
			n.Kind = Null
		default:
			n.Kind = Number
		}
	}
	n.End = at.at(v.EndOffset)
	if next := v.EndOffset + len(v.AfterExtra); next < len(at.text) && at.text[next] == ',' {
		n.comma = next
	}
	return n
}
