package agent

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/rawjson"
)

// carrySetup gives the agent the user's settings, and all that they refer to.
func (c *claude) carrySetup(p *Profile, settings rawjson.Object) {
	c.settings = settings.Without("env", "sandbox", "mcpServers", "pluginConfigs",
		"apiKeyHelper", "proxyAuthHelper", "otelHeadersHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
	p.carry("*.md", "skills/*", "rules/*", "agents", "commands", "output-styles", "hooks", "statusline*", "keybindings.json",
		"agent-memory", "themes", "workflows", "plugins/cache", "plugins/marketplaces", "plugins/installed_plugins.json", "plugins/known_marketplaces.json")
	own := p.usersFile(filepath.Join(p.dir, "settings.json"))
	p.followCommands(own, rawjson.Encode(c.settings))
	if dir := p.expandPath(settings.Text("autoMemoryDirectory")); dir != "" {
		p.refer(own, dir)
	}
	carryClaudePlugins(p, own, settings)
	carryClaudeInstructions(p)
	c.readProject(p, settings)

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

func carryClaudeInstructions(p *Profile) {
	for _, path := range append(p.markdownIn(filepath.Join(p.dir, "rules"), linkDepth), filepath.Join(p.dir, "CLAUDE.md")) {
		if p.expose(path) {
			p.followImports(p.usersFile(path))
		}
	}
	for _, file := range p.carryFromParents("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules") {
		if strings.HasSuffix(file.path, ".md") {
			p.followImports(file)
		}
	}
	p.carryFromParents(".claude/skills", ".claude/commands", ".claude/agents", ".claude/output-styles")
	for _, path := range p.markdownIn(filepath.Join(p.dir, "agents"), linkDepth) {
		p.followFrontMatter(path)
	}
	for _, entry := range p.list(filepath.Join(p.dir, "skills")) {
		p.followFrontMatter(filepath.Join(p.dir, "skills", entry.Name(), "SKILL.md"))
	}
}

// carryClaudePlugins brings in the marketplaces that are local directories, and
// plugins that were installed outside the cache.
func carryClaudePlugins(p *Profile, own referrer, settings rawjson.Object) {
	type marketplace struct {
		Source          struct{ Source, Path string }
		InstallLocation string
	}
	refer := func(from referrer, all map[string]marketplace) {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			if m := all[name]; m.Source.Source == "directory" || m.Source.Source == "file" {
				p.refer(from, p.request.Dirs.Abs(strings.TrimSuffix(m.Source.Path, "/.claude-plugin/marketplace.json"), p.dir))
			}
		}
	}
	refer(own, rawjson.Get[map[string]marketplace](settings, "extraKnownMarketplaces"))
	// Claude Code reports a damaged list itself.
	path := filepath.Join(p.dir, "plugins/known_marketplaces.json")
	if known, _ := decodeFile[map[string]marketplace](path); len(known) > 0 {
		refer(p.usersFile(path), known)
	}
	path = filepath.Join(p.dir, "plugins/installed_plugins.json")
	installed, _ := decodeFile[struct {
		Plugins map[string][]struct{ InstallPath, ProjectPath string }
	}](path)
	for _, name := range slices.Sorted(maps.Keys(installed.Plugins)) {
		for _, plugin := range installed.Plugins[name] {
			if filepath.IsAbs(plugin.InstallPath) && (plugin.ProjectPath == "" || plugin.ProjectPath == p.request.Workspace) {
				p.refer(p.usersFile(path), filepath.Clean(plugin.InstallPath))
			}
		}
	}
}

// readProject names what a project's hooks need from outside, and keeps Claude
// Code from starting the project's servers: the gateway serves trusted ones.
func (c *claude) readProject(p *Profile, settings rawjson.Object) {
	for _, name := range []string{"settings.json", "settings.local.json"} {
		path := filepath.Join(p.request.Workspace, ".claude", name)
		project, _ := decodeFile[rawjson.Object](path) // the import of settings reports a broken one
		p.followCommands(projectsFile(path), rawjson.Encode(project.Without("mcpServers")))
		c.projectSandbox = c.projectSandbox || rawjson.Get[bool](project.Child("sandbox"), "enabled")
	}
	disabled := rawjson.Get[[]string](settings, "disabledMcpjsonServers")
	for _, dir := range policy.Lineage(p.request.Workspace) {
		project, _ := decodeFile[rawjson.Object](filepath.Join(dir, ".mcp.json")) // and the gateway this one
		disabled = append(disabled, slices.Sorted(maps.Keys(project.Child("mcpServers")))...)
	}
	if len(disabled) > 0 {
		c.settings["disabledMcpjsonServers"] = rawjson.Encode(disabled)
	}
	// The flag also stops the servers of a project's subagents and plugins, but
	// those of the user's plugins with them.
	c.onlyOurServers = !slices.ContainsFunc(slices.Collect(maps.Values(settings.Child("enabledPlugins"))), func(on json.RawMessage) bool {
		return string(on) != "false"
	})
}

// passClaudeSwitches lets in the variables of the user's env block, and those
// of the shell that are Claude Code's.
func passClaudeSwitches(p *Profile, env dirs.Environ, block rawjson.Object) {
	own := []string{"CLAUDE_*", "ANTHROPIC_*", "MCP_*", "DISABLE_*", "MAX_*"}
	patterns := append([]string{"BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_*", "API_TIMEOUT_MS", "API_FORCE_*", "ENABLE_TOOL_SEARCH", "ENABLE_LSP_TOOL",
		"ENABLE_PROMPT_CACHING_*", "ENABLE_MCP_*", "ENABLE_CLAUDEAI_*", "FORCE_PROMPT_CACHING_*", "USE_BUILTIN_RIPGREP", "SLASH_COMMAND_*", "TASK_MAX_*", "DO_NOT_TRACK"}, own...)
	for name := range block {
		if !matchesName(own, name) {
			patterns = append(patterns, name)
		}
	}
	except := []string{"PATH", "HOME", "TMPDIR", "OTEL_*", "CLAUDE_CODE_ENABLE_TELEMETRY"}
	for _, platform := range cloudPlatforms(nil) { // bindPlatform passes the chosen one's
		except = slices.Concat(except, platform.identities, []string{platform.switchName(), platform.skipName()})
	}
	p.passSwitches(env, patterns, except...)
}
