// Package document reads JSON and YAML, as editors save them, into one tree
// whose every value knows its place in the file.
package document

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on a document.
const (
	MaxSize  = 1 << 20
	MaxDepth = 32
)

// A Kind is the type of a value, spelled for use in a message.
type Kind string

// The kinds of value.
const (
	Null   Kind = "null"
	Bool   Kind = "true or false"
	Number Kind = "a number"
	String Kind = "a string"
	List   Kind = "a list"
	Object Kind = "an object"
)

// A Position counts lines and characters from 1. Zero means unknown.
type Position struct{ Line, Column int }

// Compare orders two positions as they stand in the file.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Line, q.Line), cmp.Compare(p.Column, q.Column))
}

// In returns the position as file:line:column, without the unknown parts.
func (p Position) In(file string) string {
	for _, n := range []int{p.Line, p.Column} {
		if n > 0 && file == "" {
			file = fmt.Sprint(n)
		} else if n > 0 {
			file = fmt.Sprintf("%s:%d", file, n)
		}
	}
	return file
}

// A Value is one node of the tree.
type Value struct {
	Position
	Kind    Kind
	Text    string   // a scalar; for a string, without its quotes
	Bare    bool     // an unquoted YAML scalar, which may be meant as text
	Items   []*Value // of a list
	Members []Member // of an object, in order and with any repeats
}

// A Member is a key and its value. Its position is the key's.
type Member struct {
	Position
	Key   string
	Value *Value
}

// An Error says why a document cannot be read at all.
type Error struct {
	Position
	Message string
}

func (e *Error) Error() string { return e.Message }

func tooDeep(at Position) *Error {
	return &Error{at, fmt.Sprintf("values are nested deeper than the limit of %d levels", MaxDepth)}
}

// Parse reads JSON, in which comments and trailing commas are allowed, if the
// text starts as JSON does, and YAML otherwise. Its error is an *Error.
func Parse(data []byte) (*Value, error) {
	if len(data) > MaxSize {
		return nil, &Error{Message: "it is larger than the limit of 1 MiB"}
	}
	text, err := Decode(data)
	if err != nil {
		return nil, err
	}
	start := bytes.TrimLeft(text, " \t\r\n")
	if len(start) > 0 && slices.Contains([]byte("{[/"), start[0]) {
		return ParseJSON(text)
	}
	return parseYAML(text)
}

// Decode returns UTF-8 or UTF-16 text as UTF-8 with no byte order mark.
func Decode(data []byte) ([]byte, error) {
	decoder := unicode.BOMOverride(transform.Nop)
	if len(data) > 1 && (data[0] == 0) != (data[1] == 0) { // UTF-16 with no mark
		decoder = unicode.UTF16(data[0] != 0, unicode.IgnoreBOM).NewDecoder()
	}
	text, _, err := transform.Bytes(decoder, data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, &Error{Message: "it is not UTF-8 or UTF-16 text; save it as UTF-8"}
	}
	return text, nil
}

// Get returns the value of an object's last member with this key, or nil.
func (v *Value) Get(key string) *Value {
	if v != nil {
		for _, m := range slices.Backward(v.Members) {
			if m.Key == key {
				return m.Value
			}
		}
	}
	return nil
}

// JSON returns the value as compact, standard JSON.
func (v *Value) JSON() json.RawMessage { return v.appendJSON(nil) }

func (v *Value) appendJSON(out []byte) []byte {
	comma := []byte(",")
	switch {
	case v.Kind == List:
		out = append(out, '[')
		for _, item := range v.Items {
			out = append(item.appendJSON(out), ',')
		}
		return append(bytes.TrimSuffix(out, comma), ']')
	case v.Kind == Object:
		out = append(out, '{')
		for _, m := range v.Members {
			out = append(m.Value.appendJSON(append(appendString(out, m.Key), ':')), ',')
		}
		return append(bytes.TrimSuffix(out, comma), '}')
	case v.Kind == Null:
		return append(out, "null"...)
	case v.Kind == String || !json.Valid([]byte(v.Text)): // such as YAML's 0x10
		return appendString(out, v.Text)
	default:
		return append(out, v.Text...)
	}
}

func appendString(out []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // a string always encodes
	return append(out, quoted...)
}
