package environment

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/usher/usher/internal/sys/jsonfile"
)

const maxDepth = 32

// readTree reads text that starts as JSON does as JSON, and any other as YAML,
// so that no text has two readings. Its error is a *jsonfile.Error.
func readTree(data []byte) (root *jsonfile.Node, isYAML bool, err error) {
	if len(data) <= MaxSize {
		text, err := jsonfile.Decode("", data)
		if err != nil {
			return nil, false, err
		}
		if start := bytes.TrimSpace(text); len(start) > 0 && !slices.Contains([]byte("{[/"), start[0]) {
			root, err := readYAML(text)
			return root, true, err
		}
	}
	doc, err := jsonfile.Parse("", data)
	if err != nil {
		return nil, false, err
	}
	return doc.Root, false, nil
}

func syntaxError(at jsonfile.Position, format string, args ...any) error {
	return &jsonfile.Error{Pos: at, Message: fmt.Sprintf(format, args...)}
}

func readYAML(text []byte) (*jsonfile.Node, error) {
	var root *jsonfile.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	e := expander{budget: MaxSize}
	at := jsonfile.Position{Line: 1, Column: 1}
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, syntaxError(at, "the file declares nothing; write version: 1 in it, or remove it")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			message := strings.TrimPrefix(err.Error(), "yaml: ")
			if _, err := fmt.Sscanf(message, "line %d:", &at.Line); err == nil {
				_, message, _ = strings.Cut(message, ": ")
			}
			return nil, syntaxError(at, "this is not valid YAML: %.200s%s", message, yamlHint(text))
		}
		switch n, err := e.convert(doc.Content[0], 1); {
		case err != nil:
			return nil, err
		case root == nil:
			root = n
		case n.Kind != jsonfile.Null: // a final --- starts an empty document
			return nil, syntaxError(n.Pos, "a second YAML document starts here; keep one")
		}
	}
}

// yamlHint names the usual causes that the parser's own message does not.
func yamlHint(text []byte) string {
	switch {
	case bytes.HasPrefix(text, []byte("```")):
		return "; remove the ``` lines"
	case bytes.Contains(text, []byte("\n\t")):
		return "; indent with spaces, not tabs"
	case bytes.Contains(text, []byte("\u00a0")):
		return "; the file holds no-break spaces, so retype them as plain ones"
	case bytes.Contains(text, []byte("*.")) || bytes.Contains(text, []byte(" @")):
		return "; put quotes around text that starts with * or @"
	default:
		return ""
	}
}

// An expander follows aliases, and stops when they have made too much.
type expander struct{ budget int }

func (e *expander) convert(in *yaml.Node, depth int) (*jsonfile.Node, error) {
	at := jsonfile.Position{Line: in.Line, Column: in.Column}
	if in.Kind == yaml.AliasNode {
		in = in.Alias
	}
	// The fixed part is about what a value's punctuation costs in JSON.
	e.budget -= 4 + len(in.Value)
	switch {
	case e.budget < 0:
		return nil, syntaxError(at, "with its aliases expanded, the file is larger than the limit of 1 MiB")
	case in.Kind != yaml.ScalarNode && depth > maxDepth:
		return nil, syntaxError(at, "values are nested deeper than the limit of %d", maxDepth)
	case in.Style&yaml.TaggedStyle != 0 && (in.Tag != "!!str" || in.Kind != yaml.ScalarNode):
		return nil, syntaxError(at, "the YAML tag %s is not supported; if it is text, put it in quotes", quote(in.Tag))
	}
	n := &jsonfile.Node{Kind: jsonfile.String, Text: in.Value, Pos: at, End: at}
	n.End.Column += len([]rune(in.Value))
	for _, child := range in.Content {
		item, err := e.convert(child, depth+1)
		if err != nil {
			return nil, err
		}
		n.Items = append(n.Items, item)
	}
	switch in.ShortTag() {
	case "!!map":
		return n, pair(n, in.Content)
	case "!!seq":
		n.Kind = jsonfile.Array
	case "!!null":
		n.Kind = jsonfile.Null
	case "!!bool":
		n.Kind = jsonfile.Bool
	case "!!int", "!!float":
		n.Kind = jsonfile.Number
	}
	return n, nil
}

// pair turns alternating keys and values into an object. As YAML has it, the
// object's own keys win over those that << merges in.
func pair(n *jsonfile.Node, source []*yaml.Node) error {
	items := n.Items
	n.Kind, n.Items = jsonfile.Object, nil
	var merged []*jsonfile.Node
	taken := make(map[string]bool)
	for i := 0; i+1 < len(items); i += 2 {
		switch key, value := items[i], items[i+1]; {
		case key.Kind == jsonfile.Array || key.Kind == jsonfile.Object:
			return syntaxError(key.Pos, "a key must be plain text")
		case source[i].ShortTag() != "!!merge":
			value.Key, taken[key.Text] = key, true
			n.Items = append(n.Items, value)
		case merged != nil:
			return syntaxError(key.Pos, "<< is given twice; give it one list")
		case value.Kind == jsonfile.Array:
			merged = value.Items
		default:
			merged = []*jsonfile.Node{value}
		}
	}
	for _, from := range merged {
		if from.Kind != jsonfile.Object {
			return syntaxError(from.Pos, "<< merges only objects")
		}
		added := slices.DeleteFunc(from.Items, func(item *jsonfile.Node) bool { return taken[item.Key.Text] })
		for _, item := range added {
			taken[item.Key.Text] = true
		}
		n.Items = append(n.Items, added...)
	}
	return nil
}

// appendJSON appends a value, from either syntax, as compact standard JSON.
func appendJSON(out []byte, n *jsonfile.Node) []byte {
	quoted := func(s string) []byte {
		data, _ := json.Marshal(s) // a string always encodes
		return data
	}
	brackets := "[]"
	switch {
	case n.Kind == jsonfile.Object:
		brackets = "{}"
	case n.Kind == jsonfile.Array:
	case n.Kind == jsonfile.Null:
		return append(out, "null"...)
	case n.Kind == jsonfile.String || !json.Valid([]byte(n.Text)): // such as YAML's 0x10
		return append(out, quoted(n.Text)...)
	default:
		return append(out, n.Text...)
	}
	out = append(out, brackets[0])
	for i, item := range n.Items {
		if i > 0 {
			out = append(out, ',')
		}
		if item.Key != nil {
			out = append(append(out, quoted(item.Key.Text)...), ':')
		}
		out = appendJSON(out, item)
	}
	return append(out, brackets[1])
}
