package jsonfile

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// Append returns the document with a string added to the list under a path of
// keys, which it creates if need be. All other text stays as it is.
func (d *Document) Append(keys []string, value string) (*Document, error) {
	parent := d.Root
	for len(keys) > 0 && parent.Get(keys[0]) != nil {
		parent, keys = parent.Get(keys[0]), keys[1:]
	}
	item, want := string(hujson.String(value)), Array
	for i, key := range slices.Backward(keys) {
		if want = Object; i == len(keys)-1 {
			item = "[" + item + "]"
		} else {
			item = "{ " + item + " }"
		}
		item = string(hujson.String(key)) + ": " + item
	}
	if parent.Kind != want {
		return nil, &Error{parent.Pos, "expected " + string(want)}
	}

	at := len(bytes.TrimRight(d.text[:parent.end-1], " \t\r\n"))
	lead, commaAt, comma := "", at, ""
	indent := d.indent(parent) + "  "
	if len(parent.Items) > 0 {
		last := parent.Items[len(parent.Items)-1]
		if lead = " "; last.comma == 0 {
			commaAt, comma = last.end, ","
		} else {
			item += ","
		}
		if last.Pos.Line > parent.Pos.Line {
			indent = d.indent(last)
		}
	}
	if parent.End.Line > parent.Pos.Line {
		if lead = "\n" + indent; bytes.Contains(d.text, []byte("\r\n")) {
			lead = "\r" + lead
		}
	}
	return d.reparse(d.text[:commaAt], []byte(comma), d.text[commaAt:at], []byte(lead+item), d.text[at:])
}

// Remove returns the document without one item of a list. Comments stay.
func (d *Document) Remove(list *Node, index int) (*Document, error) {
	item := list.Items[index]
	before, after := d.text[:item.start], d.text[item.end:]
	if item.comma != 0 {
		after = slices.Concat(d.text[item.end:item.comma], bytes.TrimLeft(d.text[item.comma+1:], " "))
	} else if index > 0 {
		comma := list.Items[index-1].comma
		before = slices.Concat(d.text[:comma], d.text[comma+1:item.start])
		if list.Items[index-1].End.Line == item.Pos.Line {
			before = bytes.TrimRight(before, " ")
		}
	}
	rest, _, _ := bytes.Cut(after, []byte("\n"))
	if line := bytes.TrimRight(before, " \t"); bytes.HasSuffix(line, []byte("\n")) && len(bytes.TrimSpace(rest)) == 0 {
		before, after = line, after[len(rest)+1:]
	}
	return d.reparse(before, after)
}

// Bytes returns the document's text, in UTF-8.
func (d *Document) Bytes() []byte { return d.text }

func (d *Document) reparse(parts ...[]byte) (*Document, error) {
	return Parse(d.Root.Pos.File, slices.Concat(parts...))
}

// indent returns the blanks that start the line on which n starts.
func (d *Document) indent(n *Node) string {
	line := string(d.text[bytes.LastIndexByte(d.text[:n.start], '\n')+1 : n.start])
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}
