package mcpgateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// maxClaudeState is generous, as Claude Code keeps its history in that file.
const maxClaudeState = 64 << 20

// configured is what the user has set up for one agent.
type configured struct {
	scope
	entries []*entry // the one that wins a name comes first
	notes   policy.Layer
}

// findConfigured reads the agent's own files, and the project's if it is trusted.
func findConfigured(s scope, agent string) *configured {
	c := &configured{scope: s}
	home := func(variable, usual string) string {
		return s.dirs.Abs(cmp.Or(s.env.Get(variable), usual), s.workspace)
	}
	switch dialect(agent) {
	case claude:
		c.readClaude(filepath.Join(home("CLAUDE_CONFIG_DIR", "~"), ".claude.json"), c.rejected(home("CLAUDE_CONFIG_DIR", "~/.claude")))
	case codex:
		c.readProject(nil)
		c.readUser(filepath.Join(home("CODEX_HOME", "~/.codex"), "config.toml"), codex, codexTable)
	case pi:
		c.readProject(nil)
		c.readUser(filepath.Join(home("PI_CODING_AGENT_DIR", "~/.pi/agent"), "mcp.json"), pi, serverTable)
	}
	winners := make(map[string]*entry)
	for _, e := range c.entries {
		name := strings.ReplaceAll(e.Name, "-", "_") // some agents do not tell them apart
		switch winner := winners[name]; {
		case winner != nil:
			e.turnOff("the entry in " + winner.source + " has the same name")
		case len(winners) >= environment.MaxServers:
			e.fault = fmt.Errorf("there are more servers than the limit of %d", environment.MaxServers)
		case !errors.Is(e.fault, errUntrusted):
			winners[name] = e
		}
	}
	return c
}

var errUntrusted = errors.New("this file is not trusted as it stands; to use its servers, run: usher trust")

// add reads each entry of a table. If refusal is set, none of them runs.
func (c *configured) add(table *jsonfile.Node, d dialect, file string, refusal error) []*entry {
	if table == nil {
		return nil
	}
	if len(table.Items) > 4*environment.MaxServers {
		c.unread(file, fmt.Errorf("it lists %d servers and the limit is %d", len(table.Items), environment.MaxServers))
		return nil
	}
	start := len(c.entries)
	for _, n := range table.Items {
		source := file
		if n.Key.Pos.File != "" {
			source = n.Key.Pos.String()
		}
		e := d.read(n, source, c.env)
		if !e.off {
			e.fault = cmp.Or(refusal, e.fault)
		}
		c.entries = append(c.entries, e)
	}
	return c.entries[start:]
}

func (c *configured) unread(file string, err error) {
	if at, ok := errors.AsType[*jsonfile.Error](err); ok && at.Pos.File != "" {
		file, err = at.Pos.String(), errors.New(at.Message)
	}
	c.notes.Warn(file, "its MCP servers are not used: %v", err)
}

// exposed refuses a file that the sandbox can write, since an entry in it
// would be a way to use the user's variables and network at the next launch.
func (c *configured) exposed(file string) error {
	if _, trusted := c.view().Follow(file); !trusted {
		return errors.New("the sandbox can write this file; move the entry to .mcp.json and run: usher trust")
	}
	return nil
}

func (c *configured) readUser(file string, d dialect, parse func(file string, raw []byte) (*jsonfile.Node, error)) {
	raw, err := jsonfile.Read(file)
	var table *jsonfile.Node
	if err == nil {
		table, err = parse(file, raw)
	}
	if err != nil && !survey.Missing(err) {
		c.unread(file, err)
	}
	c.add(table, d, file, c.exposed(file))
}

func (c *configured) readProject(disabled []string) {
	file := filepath.Join(c.workspace, settings.MCPFile)
	raw, trusted, err := settings.TrustedMCP(c.dirs, c.workspace)
	var table *jsonfile.Node
	if raw != nil {
		table, err = serverTable(file, raw)
	}
	if err != nil {
		c.unread(file, err)
	}
	refusal := errUntrusted
	if trusted {
		refusal = nil
	}
	turnOff(c.add(table, claude, file, refusal), disabled)
}

func turnOff(entries []*entry, names []string) {
	for _, e := range entries {
		if slices.ContainsFunc(names, func(name string) bool { return safeName(name) == e.Name }) {
			e.turnOff("it is turned off for this project in Claude Code")
		}
	}
}

// rejected returns the project's servers that the user has turned down in
// Claude Code, which keeps that answer in its settings.
func (c *configured) rejected(configDir string) []string {
	var names []string
	project := filepath.Join(c.workspace, ".claude")
	for _, file := range []string{configDir + "/settings.json", project + "/settings.json", project + "/settings.local.json"} {
		if doc, err := jsonfile.Open(file); err == nil { // the import of settings reports a broken one
			names = append(names, (&reader{node: doc.Root}).list("disabledMcpjsonServers")...)
		}
	}
	return names
}

// readClaude follows Claude Code's order: local, then project, then user.
func (c *configured) readClaude(file string, rejected []string) {
	type servers struct {
		Table           json.RawMessage `json:"mcpServers"`
		Disabled        []string        `json:"disabledMcpServers"`
		DisabledProject []string        `json:"disabledMcpjsonServers"`
	}
	var state struct {
		Table    json.RawMessage    `json:"mcpServers"`
		Projects map[string]servers `json:"projects"`
	}
	raw, err := survey.Head(file, maxClaudeState+1)
	if len(raw) > maxClaudeState {
		err = errors.New("the file is larger than the limit of 64 MiB")
	} else if err == nil {
		err = json.Unmarshal(raw, &state)
	}
	if syntax := new(json.SyntaxError); errors.As(err, &syntax) { // edited by hand
		var doc *jsonfile.Document
		if doc, err = jsonfile.Parse(file, raw); err == nil {
			err = json.Unmarshal(doc.JSON(), &state)
		}
	}
	if err != nil && !survey.Missing(err) {
		c.unread(file, err)
	}
	// Its key for a project is the top of the repository.
	var local servers
	for _, dir := range slices.Backward(policy.Lineage(c.workspace)) {
		if project, known := state.Projects[dir]; known && (dir == c.workspace || survey.Exists(filepath.Join(dir, ".git"))) {
			local = project
			break
		}
	}
	add := func(raw json.RawMessage) {
		table, err := extract(raw)
		if err != nil {
			c.unread(file, err)
		}
		c.add(table, claude, file, c.exposed(file))
	}
	add(local.Table)
	c.readProject(append(rejected, local.DisabledProject...))
	add(state.Table)
	turnOff(c.entries, local.Disabled)
}

// extract parses a table that was taken out of its file, and so has no positions.
func extract(raw json.RawMessage) (*jsonfile.Node, error) {
	if len(raw) == 0 || string(raw) == "null" {
		return nil, nil
	}
	doc, err := jsonfile.Parse("", raw)
	if err != nil {
		return nil, err
	}
	if doc.Root.Kind != jsonfile.Object {
		return nil, errors.New("the servers must be an object with a key for each")
	}
	return doc.Root, nil
}

// serverTable returns the mcpServers of a file that holds nothing else.
func serverTable(file string, raw []byte) (*jsonfile.Node, error) {
	doc, err := jsonfile.Parse(file, raw)
	if err != nil {
		return nil, err
	}
	r := reader{node: doc.Root}
	r.unique(doc.Root)
	table := r.take("mcpServers", jsonfile.Object)
	if doc.Root.Get("mcpServers") == nil && (len(doc.Root.Items) > 0 || doc.Root.Kind != jsonfile.Object) {
		r.fail(`"mcpServers" was expected as the key that holds them`)
	}
	if r.err != nil {
		return nil, &jsonfile.Error{Pos: doc.Root.Pos, Message: r.err.Error()}
	}
	return table, nil
}

// codexTable returns Codex's mcp_servers as JSON, so that one reader serves all.
func codexTable(file string, raw []byte) (*jsonfile.Node, error) {
	text, err := jsonfile.Decode(file, raw)
	if err != nil {
		return nil, err
	}
	var config struct {
		Table any `toml:"mcp_servers"`
	}
	err = toml.Unmarshal(text, &config)
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := at.Position()
		return nil, &jsonfile.Error{Pos: jsonfile.Position{File: file, Line: line, Column: column}, Message: at.Error()}
	}
	if err == nil {
		raw, err = json.Marshal(config.Table)
	}
	if err != nil {
		return nil, err
	}
	return extract(raw)
}
