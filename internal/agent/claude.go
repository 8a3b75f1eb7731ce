package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/rawjson"
)

func claudeAdapter() *Adapter {
	return &Adapter{
		Name: "claude", RuntimeType: "claude-code", Tested: "2.1.358", TakesMCP: true,
		pkg: "@anthropic-ai/claude-code", aliases: []string{"claude-agent-acp", "claude-code-acp"},
		efforts: []string{"low", "medium", "high", "xhigh", "max"}, survey: surveyClaude,
	}
}

const claudeOverride = `--settings={"sandbox":{"enabled":false}}`

// claude is Claude Code.
type claude struct {
	settings rawjson.Object
	vars     []string // the user's that choose and tune the model
	auth     claudeAuth
	redirect bool // an ACP adapter must start the shim, not its own copy

	serverSettings rawjson.Object // the organisation's, as last fetched outside; or nil
	managedServers bool           // an administrator has chosen all MCP servers
}

func surveyClaude(p *Profile) (cli, error) {
	dir := p.configDir("CLAUDE_CONFIG_DIR", ".claude")
	settings, err := load[rawjson.Object](p, filepath.Join(dir, "settings.json"))
	if err != nil {
		return nil, err
	}
	c := &claude{settings: settings.Only("model", "effortLevel", "forceLoginMethod", "forceLoginOrgUUID")}
	p.history = []string{"projects", "file-history"}
	p.instructions = []string{"rules/usher-sandbox.md"}
	if !p.request.Seat {
		c.carrySetup(p, dir, settings)
	}
	p.intercept(claudeOverride)
	if p.Adapter.isEmbedded(p.request.Command) && projectEnablesSandbox(p.request.Workspace) {
		c.redirect = p.shim != ""
		if !c.redirect {
			p.warn("this project turns on Claude Code's own sandbox, which cannot start inside the jail; install claude on PATH, so that usher can turn it off")
		}
	}
	managed, err := c.readManaged(p, dir)
	if err != nil {
		return nil, err
	}
	noteWithheld(p, settings.Child("env"))
	// These are the variables as Claude Code would see them outside.
	env := slices.Concat(p.request.Env, variablesIn(settings.Child("env")), variablesIn(managed))
	c.pass(env, tunesClaude)
	return c, c.bindCredentials(p, dir, env, settings.Text("apiKeyHelper"))
}

// carrySetup gives the agent the user's instructions, skills and settings.
func (c *claude) carrySetup(p *Profile, dir string, settings rawjson.Object) {
	c.settings = settings.Without("env", "sandbox", "mcpServers", "pluginConfigs",
		"apiKeyHelper", "proxyAuthHelper", "otelHeadersHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
	p.carry(dir, "*.md", "skills/*", "rules/*", "agents", "commands", "output-styles", "hooks", "statusline*", "keybindings.json",
		"plugins/cache", "plugins/marketplaces", "plugins/installed_plugins.json", "plugins/known_marketplaces.json")
	if c.settings["skipWebFetchPreflight"] == nil {
		c.settings["skipWebFetchPreflight"] = rawjson.Encode(true) // the proxy judges hosts, and refuses this check
	}
	// The jail takes the place of the prompts, unless the user chose a mode.
	permissions := c.settings.Child("permissions")
	if permissions["defaultMode"] == nil && permissions["disableBypassPermissionsMode"] == nil {
		permissions["defaultMode"] = rawjson.Encode("bypassPermissions")
		c.settings["permissions"] = rawjson.Encode(permissions)
		c.settings["skipDangerousModePermissionPrompt"] = rawjson.Encode(true)
	}
}

func projectEnablesSandbox(workspace string) bool {
	return slices.ContainsFunc([]string{"settings.json", "settings.local.json"}, func(name string) bool {
		var settings struct{ Sandbox struct{ Enabled bool } }
		doc, err := jsonfile.Open(filepath.Join(workspace, ".claude", name))
		return err == nil && json.Unmarshal(doc.JSON(), &settings) == nil && settings.Sandbox.Enabled
	})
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

// noteWithheld names the variables of the user's env block that stay outside.
func noteWithheld(p *Profile, block rawjson.Object) {
	withheld := slices.DeleteFunc(slices.Sorted(maps.Keys(block)), func(name string) bool {
		return tunesClaude(name) || isClaudeCredential(name) || strings.HasPrefix(name, "ANTHROPIC_") ||
			slices.ContainsFunc(cloudPlatforms(nil), func(c cloudPlatform) bool { return c.isOption(name) })
	})
	if len(withheld) > 0 && !p.request.Seat {
		p.inform("these variables in its settings may be secrets and stay outside: " + strings.Join(withheld, ", ") + "; pass one with --env NAME=VALUE")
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
		env = append(env, "CLAUDE_CODE_EXECUTABLE="+filepath.Join(in.dir, "bin/claude"))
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
	config["projects"], config["hasCompletedOnboarding"] = rawjson.Encode(projects), rawjson.Encode(true)
	config["mcpServers"] = rawjson.Encode(entries)
	settings := c.settings.Without()
	c.auth.applyTo(config, settings)
	if c.serverSettings != nil {
		if err := in.state.write(serverSettingsName, rawjson.Encode(c.serverSettings)); err != nil {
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
	return append([]string{claudeOverride, "--mcp-config=" + filepath.Join(in.dir, "mcp.json")}, args...), nil
}
