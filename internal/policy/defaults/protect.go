package defaults

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/policy"
)

// runOutside are files in a project that the user's tools obey, or run,
// outside any sandbox. Package git has git's.
var runOutside = []string{
	".mcp.json", ".envrc",
	".claude/settings.json", ".claude/settings.local.json", ".claude/hooks",
	".codex/config.toml", ".codex/hooks.json",
	".deepcode/settings.json", ".deepcode/settings.local.json",
	".gemini/settings.json", ".gemini/.env", "opencode.json", "opencode.jsonc", ".opencode",
	".pi/settings.json", ".pi/mcp.json", ".pi/extensions",
	".vscode/tasks.json", ".vscode/settings.json", ".vscode/mcp.json", ".zed/tasks.json", ".zed/settings.json",
	".cursor/hooks.json", ".cursor/mcp.json", ".windsurf/hooks.json", ".github/hooks", ".kiro/hooks", ".roo/mcp.json", ".aider.conf.yml",
	".idea/startup.xml", ".idea/watcherTasks.xml", ".nvim.lua", ".exrc", ".dir-locals.el",
}

// runAtLogin are such files in the home directory. They matter only when the
// user grants it, or a part of it.
var runAtLogin = []string{
	".profile", ".bashrc", ".bash_profile", ".bash_login", ".zshrc", ".zshenv", ".zprofile", ".gitconfig",
	".config/git", ".config/fish", ".config/systemd", ".config/autostart", "Library/LaunchAgents",
}

// steering are files that give a later launch its grants, its MCP servers, or
// the address to which a model key is sent. Each lies in a directory of the
// home, or in the one that a variable names.
var steering = []struct{ dir, variable, name string }{
	{".claude", "CLAUDE_CONFIG_DIR", "settings.json"},
	{"", "CLAUDE_CONFIG_DIR", ".claude.json"},
	{".deepcode", "", "settings.json"},
	{".deepcode", "", "credentials.json"},
	{".gemini", "", ".env"},
	{".config/opencode", "", "opencode.json"},
	{".config/opencode", "", "opencode.jsonc"},
	{".codex", "CODEX_HOME", "config.toml"},
	{".pi/agent", "PI_CODING_AGENT_DIR", "models.json"},
	{".pi/agent", "PI_CODING_AGENT_DIR", "settings.json"},
	{".pi/agent", "PI_CODING_AGENT_DIR", "mcp.json"},
}

func protect(layer *policy.Layer, req Request) {
	const source = "built-in: runs outside"
	home := req.Real(req.Dirs.Home)
	for _, root := range req.Roots {
		if info, err := os.Stat(root); err != nil || !info.IsDir() {
			continue
		}
		layer.Add(policy.Protect, source, root+"/.usher")
		for _, name := range runOutside {
			layer.Hold(policy.Hold, source, root+"/"+name)
		}
		if !policy.Within(root, home) && !policy.Within(home, root) {
			continue
		}
		for _, name := range runAtLogin {
			if path := filepath.Join(home, name); policy.Within(path, root) {
				layer.Add(policy.Protect, source, path)
			}
		}
	}
	const decides = "built-in: decides later launches"
	layer.Add(policy.Protect, decides, req.Own...)
	var paths []string
	for _, file := range steering {
		paths = append(paths, filepath.Join(home, file.dir, file.name))
		if moved := req.Env.Get(file.variable); file.variable != "" && moved != "" {
			if dir, err := filepath.Abs(req.Dirs.Expand(moved)); err == nil {
				paths = append(paths, filepath.Join(req.Real(dir), file.name))
			}
		}
	}
	for _, path := range paths {
		// One that exists may be a link into a workspace of dotfiles.
		if _, err := os.Lstat(path); err == nil || slices.ContainsFunc(req.Roots, func(root string) bool { return policy.Within(path, root) }) {
			layer.Add(policy.Protect, decides, path)
		}
	}
}
