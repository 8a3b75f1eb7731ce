package agent

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/agent/conversation"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/rawjson"
)

func claudeAdapter() *Adapter {
	return &Adapter{
		Name: "claude", RuntimeType: "claude-code", Tested: "2.1.358", TakesMCP: true,
		pkg: "@anthropic-ai/claude-code", aliases: []string{"claude-agent-acp", "claude-code-acp"},
		efforts: []string{"low", "medium", "high", "xhigh", "max"}, survey: surveyClaude,
		usualDir: ".claude", dirVariable: "CLAUDE_CONFIG_DIR", conversations: conversation.Claude(),
	}
}

const claudeOverride = `--settings={"sandbox":{"enabled":false}}`

// claude is Claude Code.
type claude struct {
	settings rawjson.Object
	vars     []string // the user's that choose and tune the model
	auth     claudeAuth
	redirect bool // an ACP adapter must start the shim, not its own copy

	projectSandbox bool // a project's settings turn its own sandbox on
	onlyOurServers bool
	// project holds the user's answers about this workspace in .claude.json.
	project rawjson.Object

	serverSettings rawjson.Object // the organisation's, as last fetched outside; or nil
	managedServers bool           // an administrator has chosen all MCP servers
}

func surveyClaude(p *Profile) (cli, error) {
	dir := p.configDir()
	settings, err := load[rawjson.Object](p, filepath.Join(dir, "settings.json"))
	if err != nil {
		return nil, err
	}
	c := &claude{settings: settings.Only("model", "effortLevel", "forceLoginMethod", "forceLoginOrgUUID")}
	p.history = []string{"projects", "file-history"}
	p.instructions = []string{"rules/usher-sandbox.md"}
	if !p.request.Seat {
		c.carrySetup(p, settings)
	}
	p.intercept(claudeOverride)
	if p.Adapter.isEmbedded(p.request.Command) && c.projectSandbox {
		c.redirect = p.shim != ""
		if !c.redirect {
			p.warn("this project turns on Claude Code's own sandbox, which cannot start inside the jail; install claude on PATH, so that usher can turn it off")
		}
	}
	managed, err := c.readManaged(p, dir)
	if err != nil {
		return nil, err
	}
	// These are the variables as Claude Code would see them outside.
	env := slices.Concat(p.request.Env, variablesIn(settings.Child("env")), variablesIn(managed))
	if err := c.bindCredentials(p, dir, env, settings.Text("apiKeyHelper")); err != nil {
		return nil, err
	}
	if p.request.Seat {
		c.pass(env, tunesClaude)
	} else {
		passClaudeSwitches(p, env, settings.Child("env"))
	}
	return c, nil
}

// variablesIn returns the entries of an env block, whose values may be numbers.
func variablesIn(block rawjson.Object) dirs.Environ {
	var env dirs.Environ
	for _, name := range slices.Sorted(maps.Keys(block)) {
		env = append(env, name+"="+cmp.Or(block.Text(name), strings.Trim(string(block[name]), `"`)))
	}
	return env
}

// pass gives the agent those variables whose names are harmless.
func (c *claude) pass(env dirs.Environ, harmless func(name string) bool) {
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); harmless(name) && env.Get(name) == value {
			c.vars = append(c.vars, entry)
		}
	}
}

func tunesClaude(name string) bool {
	return strings.HasPrefix(name, "ANTHROPIC_") && strings.HasSuffix(name, "_MODEL") || slices.Contains([]string{
		"CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_EFFORT_LEVEL", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "CLAUDE_CODE_MAX_RETRIES",
		"MAX_THINKING_TOKENS", "API_TIMEOUT_MS", "BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS", "ENABLE_TOOL_SEARCH",
	}, name)
}

func (c *claude) environ(in *Instance) []string {
	env := append([]string{
		"CLAUDE_CONFIG_DIR=" + in.dir,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1",
		"IS_SANDBOX=1", // or it refuses to go without prompts as root
	}, c.vars...)
	if c.redirect {
		env = append(env, "CLAUDE_CODE_EXECUTABLE="+filepath.Join(in.dir, "shims/claude"))
	}
	if c.auth.api != nil {
		env = append(env, c.auth.urlName+"="+in.address(c.auth.api))
	}
	return env
}

func (c *claude) configure(in *Instance, servers []Server) error {
	type entry struct {
		Type string `json:"type"`
		URL  string `json:"url"`
	}
	entries := rawjson.Object{}
	for _, s := range servers {
		entries[s.Name] = rawjson.Encode(entry{"http", s.URL})
	}
	// Its first-run screens need hosts that the sandbox refuses, and ask about
	// risks that the jail has taken over.
	config := in.state.read(".claude.json")
	projects := config.Child("projects")
	project := projects.Child(in.request.Workspace)
	project["hasTrustDialogAccepted"] = rawjson.Encode(true)
	projects[in.request.Workspace] = rawjson.Encode(project)
	projects.Edit(func(answers rawjson.Object) { maps.Copy(answers, c.project) }, mainWorktree(in.request.Workspace))
	config["projects"], config["hasCompletedOnboarding"] = rawjson.Encode(projects), rawjson.Encode(true)
	config["hasSeenAutoDefaultNudge"] = rawjson.Encode(true) // its answer would last for one launch
	config["mcpServers"] = rawjson.Encode(entries)
	settings := c.settings.Without()
	c.auth.applyTo(config, settings)
	if c.serverSettings != nil {
		if err := in.state.write(serverSettingsName, rawjson.Encode(c.serverSettings)); err != nil {
			return err
		}
	}
	if !in.request.Seat {
		if err := c.copyMemory(in); err != nil {
			return err
		}
	}
	return errors.Join(
		in.state.write(".claude.json", rawjson.Encode(config)),
		in.state.write("settings.json", rawjson.Encode(settings)),
		in.state.writeStandIns(claudeLoginName, c.auth.login),
		in.state.write("mcp.json", rawjson.Encode(rawjson.Object{"mcpServers": rawjson.Encode(entries)})),
	)
}

// arguments outrank a project's files, which could turn its own sandbox on or
// start a second copy of an MCP server.
func (c *claude) arguments(in *Instance, args []string) ([]string, error) {
	if c.managedServers { // Claude Code then refuses to start with --mcp-config
		return append([]string{claudeOverride}, args...), nil
	}
	own := []string{claudeOverride, "--mcp-config=" + filepath.Join(in.dir, "mcp.json")}
	if c.onlyOurServers {
		own = append(own, "--strict-mcp-config")
	}
	return append(own, args...), nil
}
