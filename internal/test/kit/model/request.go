package model

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// A Request is one call of the model, with the conversation up to then.
type Request struct {
	Path    string
	Header  http.Header
	Body    string
	Model   string
	Effort  string
	Tools   []string // the names of all tools on offer
	Prompts []string // the texts in the user's role
	Results []string // what the tool calls returned, oldest first

	tools []tool
	aside bool
}

// Key returns the API key or bearer token that came with the request.
func (r Request) Key() string {
	return cmp.Or(r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
}

// OffersShell reports whether any tool on offer runs commands.
func (r Request) OffersShell() bool { return slices.ContainsFunc(r.tools, tool.isShell) }

type tool struct {
	namespace, name string
	nested          bool // a function inside Codex's exec tool
	deferred        bool // Claude Code loads it through ToolSearch
	freeform        bool // takes text, not JSON
}

func (t tool) isShell() bool {
	return slices.Contains([]string{"Bash", "bash", "exec_command", "shell_command", "run_shell_command", "shell"}, t.name)
}

func (t tool) fullName() string {
	if strings.HasPrefix(t.namespace, "mcp__") {
		return strings.TrimSuffix(t.namespace, "__") + "__" + t.name
	}
	return t.name
}

func (r Request) find(match func(tool) bool) (tool, bool) {
	if i := slices.IndexFunc(r.tools, match); i >= 0 {
		return r.tools[i], true
	}
	return tool{}, false
}

// A node is a message, a content block or a tool's definition, in either API.
type node struct {
	Type, Role, Name, Description, Text string
	Content, Output, Tools              nodes
	Config                              struct{ Effort string } `json:"output_config"`
}

// nodes also reads a bare string, which both APIs allow for one text block.
type nodes []node

func (n *nodes) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		*n = nodes{{}}
		return json.Unmarshal(data, &(*n)[0].Text)
	case '[':
		return json.Unmarshal(data, (*[]node)(n))
	default:
		return nil
	}
}

func (n nodes) text() string {
	var lines []string
	for _, block := range n {
		lines = append(lines, block.Text)
	}
	return strings.Join(lines, "\n")
}

func parse(from *http.Request, body []byte) (Request, error) {
	if isGemini(from.URL.Path) {
		return parseGemini(from, body)
	}
	var wire struct {
		Model                  string
		Messages, Input, Tools nodes
		Reasoning              struct{ Effort string }
		Output                 struct{ Effort string } `json:"output_config"`
		Text                   struct{ Format struct{ Type string } }
	}
	if err := json.Unmarshal(body, &wire); err != nil {
		return Request{}, err
	}
	r := Request{
		Path: from.URL.Path, Header: from.Header.Clone(), Body: string(body),
		Model: wire.Model, Effort: cmp.Or(wire.Reasoning.Effort, wire.Output.Effort),
	}
	r.offer("", wire.Tools)
	for _, item := range slices.Concat(wire.Messages, wire.Input) {
		r.read(item)
	}
	for _, t := range r.tools {
		r.Tools = append(r.Tools, t.fullName())
	}
	// Claude Code may ask, tools and all, what the user will type next.
	suggestion := len(r.Prompts) > 0 && strings.HasPrefix(r.Prompts[len(r.Prompts)-1], "[SUGGESTION MODE")
	r.aside = len(r.tools) == 0 || wire.Text.Format.Type == "json_schema" || suggestion
	return r, nil
}

func (r *Request) offer(namespace string, tools nodes) {
	for _, t := range tools {
		if t.Type == "namespace" {
			r.offer(t.Name, t.Tools)
			continue
		}
		r.tools = append(r.tools, tool{namespace: namespace, name: cmp.Or(t.Name, t.Type)})
		if t.Name != "exec" {
			continue
		}
		for _, section := range strings.Split(t.Description, "\n### `")[1:] {
			name, _, _ := strings.Cut(section, "`")
			r.tools = append(r.tools, tool{name: name, nested: true})
		}
	}
}

func (r *Request) read(item node) {
	r.offer("", item.Tools)
	r.Effort = cmp.Or(item.Config.Effort, r.Effort)
	if strings.HasSuffix(item.Type, "_call_output") {
		r.Results = append(r.Results, item.Output.text())
	}
	for _, block := range item.Content {
		switch {
		case block.Type == "tool_result":
			r.Results = append(r.Results, block.Content.text())
		case item.Role == "user" && block.Text != "":
			r.Prompts = append(r.Prompts, block.Text)
		}
		if _, list, ok := strings.Cut(block.Text, "available via ToolSearch"); ok {
			for _, name := range strings.Split(list, "\n")[1:] {
				if name == "" || strings.ContainsAny(name, " <") {
					break
				}
				r.tools = append(r.tools, tool{name: name, deferred: true})
			}
		}
	}
}
