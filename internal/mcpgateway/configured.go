package mcpgateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/tomlfile"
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
		c.readProject(settings.CodexFile, nil)
		c.readProject(settings.MCPFile, nil)
		c.readUser(filepath.Join(home("CODEX_HOME", "~/.codex"), "config.toml"), codex, codexTable)
	case pi:
		c.readProject(settings.PiFile, nil)
		c.readProject(settings.MCPFile, nil)
		c.readUser(filepath.Join(home("PI_CODING_AGENT_DIR", "~/.pi/agent"), "mcp.json"), pi, serverTable)
	}
	winners := make(map[string]*entry)
	for _, e := range c.entries {
		if e.fault == nil {
			e.fault = s.checkProgram(e)
		}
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
		e.file = file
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

var errInherited = errors.New("it holds a secret, which a worktree does not inherit; to use it here, run: usher trust")

func (c *configured) readProject(name string, disabled []string) {
	file, trust, err := settings.ProjectServers(c.dirs, c.workspace, name)
	var d dialect
	var table *jsonfile.Node
	if err == nil && file.Raw != nil {
		d, table, err = projectTable(file)
	}
	if err != nil {
		c.unread(file.Path, err)
	}
	var refusal error
	if trust == settings.Untrusted {
		refusal = errUntrusted
	}
	entries := c.add(table, d, file.Path, refusal)
	for _, e := range entries {
		if trust == settings.Inherited && e.holdsSecret() {
			e.fault = cmp.Or(e.fault, errInherited)
		}
	}
	turnOff(entries, disabled)
}

func projectTable(file settings.ServerFile) (dialect, *jsonfile.Node, error) {
	d, parse := claude, serverTable
	if strings.HasSuffix(file.Path, settings.CodexFile) {
		d, parse = codex, codexTable
	} else if strings.HasSuffix(file.Path, settings.PiFile) {
		d = pi
	}
	table, err := parse(file.Path, file.Raw)
	return d, table, err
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
	c.readProject(settings.MCPFile, append(rejected, local.DisabledProject...))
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

// codexTable returns Codex's mcp_servers.
func codexTable(file string, raw []byte) (*jsonfile.Node, error) {
	root, err := tomlfile.Parse(file, raw)
	table := root.Get("mcp_servers")
	if table != nil && table.Kind != jsonfile.Object {
		return nil, errors.New("the servers must be a table with a key for each")
	}
	return table, err
}
