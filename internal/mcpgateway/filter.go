package mcpgateway

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A toolFilter holds the tools that the user has turned on or off for a server.
type toolFilter struct{ only, except []string }

func (f toolFilter) active() bool { return f.only != nil || len(f.except) > 0 }

func (f toolFilter) allows(quotedName json.RawMessage) bool {
	var name string
	fits := func(pattern string) bool {
		// A name is no path, so * must cross a slash. A bad pattern is only a name.
		matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
		return matched || pattern == name
	}
	return json.Unmarshal(quotedName, &name) == nil && (f.only == nil || slices.ContainsFunc(f.only, fits)) && !slices.ContainsFunc(f.except, fits)
}

func (f toolFilter) filter(list json.RawMessage) (json.RawMessage, error) {
	var page struct {
		Tools      []map[string]json.RawMessage `json:"tools"`
		NextCursor string                       `json:"nextCursor,omitempty"`
	}
	if err := json.Unmarshal(list, &page); err != nil {
		return nil, fmt.Errorf("its list of tools is malformed: %w", err)
	}
	page.Tools = slices.DeleteFunc(page.Tools, func(tool map[string]json.RawMessage) bool { return !f.allows(tool["name"]) })
	return json.Marshal(page)
}
