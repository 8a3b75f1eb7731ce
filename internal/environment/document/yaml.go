package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

func parseYAML(text []byte) (*Value, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var root *Value
	for e := (expander{budget: MaxSize}); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &Error{Message: "it is empty"}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, yamlError(err)
		}
		v, err := e.convert(doc.Content[0], 1)
		switch {
		case err != nil:
			return nil, err
		case root == nil:
			root = v
		case v.Kind != Null: // a final --- starts an empty document
			return nil, &Error{v.Position, "it holds a second YAML document; keep one"}
		}
	}
}

func yamlError(err error) *Error {
	e := &Error{Message: strings.TrimPrefix(err.Error(), "yaml: ")}
	if _, scanErr := fmt.Sscanf(e.Message, "line %d:", &e.Line); scanErr == nil {
		_, e.Message, _ = strings.Cut(e.Message, ": ")
	}
	e.Message = "it is not valid YAML: " + e.Message
	return e
}

// An expander follows aliases, and stops when they have made too much.
type expander struct{ budget int }

func (e *expander) convert(n *yaml.Node, depth int) (*Value, error) {
	v := &Value{Position: Position{n.Line, n.Column}}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if e.budget -= 1 + len(n.Value); e.budget < 0 {
		return nil, &Error{v.Position, "with its aliases expanded it is larger than the limit of 1 MiB"}
	}
	if n.Kind != yaml.ScalarNode && depth > MaxDepth {
		return nil, tooDeep(v.Position)
	}
	if n.Style&yaml.TaggedStyle != 0 && (n.Tag != "!!str" || n.Kind != yaml.ScalarNode) {
		return nil, &Error{v.Position, fmt.Sprintf("the YAML tag %s is not supported; if it is text, put it in quotes", n.Tag)}
	}
	for _, child := range n.Content {
		item, err := e.convert(child, depth+1)
		if err != nil {
			return nil, err
		}
		v.Items = append(v.Items, item)
	}
	switch n.Kind {
	case yaml.MappingNode:
		return v, pair(v)
	case yaml.SequenceNode:
		v.Kind = List
		return v, nil
	}
	v.Text, v.Bare = n.Value, n.Style == 0
	switch n.ShortTag() {
	case "!!null":
		v.Kind = Null
	case "!!bool":
		v.Kind = Bool
	case "!!int", "!!float":
		v.Kind = Number
	default:
		v.Kind = String
	}
	return v, nil
}

// pair turns alternating keys and values into an object. As YAML has it, the
// object's own keys win over those that << merges in.
func pair(v *Value) error {
	items := v.Items
	v.Kind, v.Items = Object, nil
	var merged []*Value
	taken := make(map[string]bool)
	for i := 0; i+1 < len(items); i += 2 {
		switch key, value := items[i], items[i+1]; {
		case key.Kind == List || key.Kind == Object:
			return &Error{key.Position, "a key must be plain text"}
		case key.Text != "<<" || !key.Bare:
			taken[key.Text] = true
			v.Members = append(v.Members, Member{key.Position, key.Text, value})
		case value.Kind == List:
			merged = append(merged, value.Items...)
		default:
			merged = append(merged, value)
		}
	}
	for _, from := range merged {
		if from.Kind != Object {
			return &Error{from.Position, "<< merges only objects"}
		}
		for _, m := range from.Members {
			if !taken[m.Key] {
				v.Members = append(v.Members, m)
			}
		}
		for _, m := range from.Members {
			taken[m.Key] = true
		}
	}
	return nil
}
