// Package tomlfile reads a TOML file into the tree that jsonfile gives for
// JSON, with the same limits, so that one reader serves both.
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/usher/usher/internal/sys/jsonfile"
)

const maxDepth = 32

type node = jsonfile.Node

type builder struct {
	name   string
	text   []byte
	starts []int // of each line
	// members finds a table's key without a search, as a table may be large.
	members map[member]*node
	tooDeep *node
}

type member struct {
	table *node
	key   string
}

// Parse reads the bytes of the named file. Its error is a *jsonfile.Error.
func Parse(name string, raw []byte) (*jsonfile.Node, error) {
	text, err := jsonfile.Decode(name, raw)
	if err != nil {
		return nil, err
	}
	b := &builder{name: name, text: text, starts: []int{0}, members: make(map[member]*node)}
	for i, c := range text {
		if c == '\n' {
			b.starts = append(b.starts, i+1)
		}
	}
	// The parser alone lets a repeated key pass.
	if err := toml.Unmarshal(text, &struct{}{}); err != nil {
		pos := b.position(0)
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			pos.Line, pos.Column = at.Position()
		}
		return nil, &jsonfile.Error{Pos: pos, Message: err.Error()}
	}
	root := &node{Kind: jsonfile.Object, Pos: b.position(0), End: b.position(0)}
	table, depth := root, 0
	var parser unstable.Parser
	for parser.Reset(text); parser.NextExpression() && b.tooDeep == nil; {
		if e := parser.Expression(); e.Kind == unstable.KeyValue {
			b.set(table, e, depth)
		} else if table, depth = b.descend(root, e.Key(), 0); e.Kind == unstable.ArrayTable {
			item := &node{Kind: jsonfile.Object, Pos: table.Pos, End: table.End}
			table.Kind, table.Items, table = jsonfile.Array, append(table.Items, item), item
		}
	}
	if b.tooDeep != nil {
		return nil, &jsonfile.Error{Pos: b.tooDeep.Pos, Message: fmt.Sprintf("values are nested deeper than the limit of %d", maxDepth)}
	}
	return root, nil
}

func (b *builder) position(offset int) jsonfile.Position {
	line, _ := slices.BinarySearch(b.starts, offset+1)
	before := b.text[b.starts[line-1]:offset]
	column := len(before) + 1
	if len(before) < 1024 { // counting on a longer line would be quadratic
		column = utf8.RuneCount(before) + 1
	}
	return jsonfile.Position{File: b.name, Line: line, Column: column}
}

func (b *builder) place(n *node, raw unstable.Range) {
	if raw.Length > 0 {
		n.Pos, n.End = b.position(int(raw.Offset)), b.position(int(raw.Offset+raw.Length))
	}
}

// descend returns the table that a dotted key names, and its depth.
func (b *builder) descend(table *node, keys unstable.Iterator, depth int) (*node, int) {
	for keys.Next() {
		if table.Kind == jsonfile.Array {
			table = table.Items[len(table.Items)-1]
		}
		at := member{table, string(keys.Node().Data)}
		if b.members[at] == nil {
			key := &node{Kind: jsonfile.String, Text: at.key}
			b.place(key, keys.Node().Raw)
			b.members[at] = &node{Kind: jsonfile.Object, Key: key, Pos: key.Pos, End: key.End}
			table.Items = append(table.Items, b.members[at])
		}
		table = b.members[at]
		if depth++; depth > maxDepth {
			b.tooDeep = table
			break
		}
	}
	return table, depth
}

func (b *builder) set(table *node, pair *unstable.Node, depth int) {
	n, depth := b.descend(table, pair.Key(), depth)
	b.fill(n, pair.Value(), depth)
}

func (b *builder) fill(n *node, value *unstable.Node, depth int) {
	if b.place(n, value.Raw); depth > maxDepth {
		b.tooDeep = n
		return
	}
	switch children := value.Children(); value.Kind {
	case unstable.InlineTable:
		for n.Kind = jsonfile.Object; children.Next(); {
			b.set(n, children.Node(), depth)
		}
	case unstable.Array:
		for n.Kind = jsonfile.Array; children.Next(); {
			item := &node{Pos: n.Pos, End: n.End}
			b.fill(item, children.Node(), depth+1)
			n.Items = append(n.Items, item)
		}
	case unstable.Bool:
		n.Kind, n.Text = jsonfile.Bool, string(value.Data)
	case unstable.Integer, unstable.Float:
		n.Kind, n.Text = jsonfile.Number, string(bytes.ReplaceAll(value.Data, []byte("_"), nil))
	default:
		n.Kind, n.Text = jsonfile.String, string(value.Data)
	}
}
