package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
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
	vars     []string  // the user's that choose and tune the model
	api      *Endpoint // nil if no credential was found
	redirect bool      // an ACP adapter must start the shim, not its own copy
	keyName  string    // the variable that holds the stand-in
}

func surveyClaude(p *Profile) (cli, error) {
	dir := p.configDir("CLAUDE_CONFIG_DIR", ".claude")
	settings, err := load[rawjson.Object](p, filepath.Join(dir, "settings.json"))
	if err != nil {
		return nil, err
	}
	c := &claude{settings: settings.Only("model", "effortLevel")}
	p.history = []string{"projects", "file-history"}
	if !p.request.Seat {
		c.settings = settings.Without("env", "sandbox", "mcpServers", "pluginConfigs", "forceLoginMethod", "forceLoginOrgUUID",
			"apiKeyHelper", "proxyAuthHelper", "otelHeadersHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
		p.carry(dir, "*.md", "skills/*", "rules", "agents", "commands", "output-styles", "hooks", "statusline*", "keybindings.json",
			"plugins/cache", "plugins/marketplaces", "plugins/installed_plugins.json", "plugins/known_marketplaces.json")
		if c.settings["skipWebFetchPreflight"] == nil {
			c.settings["skipWebFetchPreflight"] = rawjson.Encode(true) // it asks a host that the sandbox refuses
		}
		// The jail takes the place of the prompts, unless the user chose a mode.
		if permissions := c.settings.Child("permissions"); permissions["defaultMode"] == nil && permissions["disableBypassPermissionsMode"] == nil {
			permissions["defaultMode"] = rawjson.Encode("bypassPermissions")
			c.settings["permissions"], c.settings["skipDangerousModePermissionPrompt"] = rawjson.Encode(permissions), rawjson.Encode(true)
		}
	}
	p.intercept(claudeOverride)
	if p.Adapter.isEmbedded(p.request.Command) && projectEnablesSandbox(p.request.Workspace) {
		if c.redirect = p.shim != ""; !c.redirect {
			p.warn("this project turns on Claude Code's own sandbox, which cannot start inside the jail; install claude on PATH, so that usher can turn it off")
		}
	}
	env := c.takeVariables(p, settings.Child("env"))
	p.hide(filepath.Join(dir, ".credentials.json"))
	if platform := cloudPlatform(env); platform != "" {
		c.vars = append(c.vars, platform+"=1")
		p.warn("a cloud platform's credentials cannot be kept outside; to use them inside the jail, pass their variables with --env and their host with --allow-host")
		return c, nil
	}
	hasHelper := rawjson.Get[string](settings, "apiKeyHelper") != ""
	if err := c.findCredential(p, dir, env, hasHelper); err != nil {
		return nil, err
	}
	switch {
	case hasHelper && c.api == nil:
		p.warn("apiKeyHelper is not run; set ANTHROPIC_API_KEY outside to what it prints")
	case c.api == nil:
		p.warn("no model key or login was found; sign in with `claude` outside usher, or set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`)")
	}
	return c, nil
}

// cloudPlatform returns the variable that sends Claude Code to a cloud
// platform in place of Anthropic, or "".
func cloudPlatform(env dirs.Environ) string {
	for _, platform := range []string{"BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD"} {
		name := "CLAUDE_CODE_USE_" + platform
		if slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(strings.TrimSpace(env.Get(name)))) {
			return name
		}
	}
	return ""
}

func projectEnablesSandbox(workspace string) bool {
	return slices.ContainsFunc([]string{"settings.json", "settings.local.json"}, func(name string) bool {
		var settings struct{ Sandbox struct{ Enabled bool } }
		doc, err := jsonfile.Open(filepath.Join(workspace, ".claude", name))
		return err == nil && json.Unmarshal(doc.JSON(), &settings) == nil && settings.Sandbox.Enabled
	})
}

// takeVariables returns the variables as Claude Code would see them outside,
// where those in its settings win. Only those about the model go inside.
func (c *claude) takeVariables(p *Profile, block rawjson.Object) dirs.Environ {
	env := slices.Clone(p.request.Env)
	var withheld []string
	for _, name := range slices.Sorted(maps.Keys(block)) {
		env = append(env, name+"="+cmp.Or(rawjson.Get[string](block, name), strings.Trim(string(block[name]), `"`)))
		if !tunesClaude(name) && !strings.HasPrefix(name, "ANTHROPIC_") {
			withheld = append(withheld, name)
		}
	}
	if len(withheld) > 0 && !p.request.Seat {
		p.Layer.Notes = append(p.Layer.Notes, policy.Note{Level: policy.Info, Source: p.source(),
			Message: "these variables in its settings may be secrets and stay outside: " + strings.Join(withheld, ", ") + "; pass one with --env NAME=VALUE"})
	}
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); tunesClaude(name) && env.Get(name) == value {
			c.vars = append(c.vars, entry)
		}
	}
	return env
}

func tunesClaude(name string) bool {
	return strings.HasPrefix(name, "ANTHROPIC_") && strings.HasSuffix(name, "_MODEL") || slices.Contains([]string{
		"CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_EFFORT_LEVEL", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "CLAUDE_CODE_MAX_RETRIES",
		"MAX_THINKING_TOKENS", "API_TIMEOUT_MS", "BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS", "ENABLE_TOOL_SEARCH",
	}, name)
}

// findCredential looks in Claude Code's own order, in which apiKeyHelper
// comes before any login.
func (c *claude) findCredential(p *Profile, dir string, env dirs.Environ, hasHelper bool) error {
	api := &Endpoint{Upstream: cmp.Or(env.Get("ANTHROPIC_BASE_URL"), anthropicURL), Requests: anthropicRequests(), Header: http.Header{}}
	for line := range strings.Lines(env.Get("ANTHROPIC_CUSTOM_HEADERS")) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			api.Header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	file := filepath.Join(dir, ".credentials.json")
	for _, name := range []string{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"} {
		if hasHelper && name == "CLAUDE_CODE_OAUTH_TOKEN" {
			return nil
		}
		if api.key = env.Get(name); api.key != "" {
			c.keyName, c.api = name, p.route(name, api)
			return nil
		}
	}
	stored, err := load[rawjson.Object](p, file)
	if err != nil {
		return err
	}
	account := stored.Child("claudeAiOauth")
	if rawjson.Get[string](account, "accessToken") != "" {
		api.login = &login{
			file: file, lock: filepath.Join(dir, ".oauth_refresh.lock"),
			entry: "claudeAiOauth", access: "accessToken", refresh: "refreshToken", expires: "expiresAt",
			tokenURL: anthropicTokenURL, grant: map[string]string{"client_id": anthropicClientID}, signIn: "claude auth login",
		}
		if plan := rawjson.Get[string](account, "subscriptionType"); plan != "" {
			c.vars = append(c.vars, "CLAUDE_CODE_SUBSCRIPTION_TYPE="+plan) // the default model depends on it
		}
		c.keyName, c.api = "CLAUDE_CODE_OAUTH_TOKEN", p.route(p.short(file), api)
		return nil
	}
	// Signing in to a Console account leaves a key in this file, which can
	// also be too large to read.
	file = filepath.Join(p.request.Dirs.Home, ".claude.json")
	if p.request.Env.Get("CLAUDE_CONFIG_DIR") != "" {
		file = filepath.Join(dir, ".claude.json")
	}
	console, _ := load[struct{ PrimaryAPIKey string }](p, file)
	if api.key = console.PrimaryAPIKey; api.key != "" {
		c.keyName, c.api = "ANTHROPIC_API_KEY", p.route(p.short(file), api)
	}
	return nil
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
	if c.api != nil {
		env = append(env, "ANTHROPIC_BASE_URL="+in.urls[c.api], c.keyName+"="+c.api.StandIn)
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
	config["customApiKeyResponses"] = rawjson.Encode(rawjson.Object{"approved": rawjson.Encode([]string{standInSuffix})})
	config["mcpServers"] = rawjson.Encode(entries)
	return errors.Join(
		in.state.write(".claude.json", rawjson.Encode(config)),
		in.state.write("settings.json", rawjson.Encode(c.settings)),
		in.state.write("mcp.json", rawjson.Encode(rawjson.Object{"mcpServers": rawjson.Encode(entries)})),
	)
}

// arguments outrank a project's files, which could turn its own sandbox on or
// start a second copy of an MCP server.
func (c *claude) arguments(in *Instance, args []string) ([]string, error) {
	return append([]string{claudeOverride, "--mcp-config=" + filepath.Join(in.dir, "mcp.json")}, args...), nil
}
