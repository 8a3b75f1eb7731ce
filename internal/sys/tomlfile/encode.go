package tomlfile

import (
	"encoding/json"
	"strconv"

	"github.com/pelletier/go-toml/v2"

	"github.com/usher/usher/internal/sys/jsonfile"
)

// Encode writes a tree as TOML. Of a repeated key the last value counts, and a
// date becomes a string.
func Encode(root *jsonfile.Node) ([]byte, error) { return toml.Marshal(plain(root)) }

// JSON writes a tree as JSON. It returns nil for none, and for one that JSON cannot hold.
func JSON(n *jsonfile.Node) json.RawMessage {
	if n == nil {
		return nil
	}
	text, _ := json.Marshal(plain(n))
	return text
}

// plain returns a value as the encoders take it.
func plain(n *node) any {
	switch n.Kind {
	case jsonfile.Object:
		table := make(map[string]any)
		for _, item := range n.Items {
			table[item.Key.Text] = plain(item)
		}
		return table
	case jsonfile.Array:
		list := []any{}
		for _, item := range n.Items {
			list = append(list, plain(item))
		}
		return list
	case jsonfile.Bool:
		return n.Text == "true"
	case jsonfile.Number:
		if whole, err := strconv.ParseInt(n.Text, 0, 64); err == nil {
			return whole
		}
		fraction, _ := strconv.ParseFloat(n.Text, 64) // the parser has checked it
		return fraction
	default:
		return n.Text
	}
}
