package defaults

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/policy"
)

// runOutside are files in a project that the user's tools obey, or run,
// outside any sandbox. Package gitdir has git's.
var runOutside = []string{
	".usher", ".mcp.json", ".envrc",
	".claude/settings.json", ".claude/settings.local.json", ".claude/hooks",
	".codex/config.toml", ".codex/hooks.json",
	".deepcode/settings.json", ".deepcode/settings.local.json",
	".pi/settings.json", ".pi/mcp.json", ".pi/extensions",
	".vscode/tasks.json", ".vscode/settings.json", ".vscode/mcp.json", ".zed/tasks.json", ".zed/settings.json",
}

// runAtLogin are such files in the home directory. They matter only when the
// user grants it, or a part of it.
var runAtLogin = []string{
	".profile", ".bashrc", ".bash_profile", ".bash_login", ".zshrc", ".zshenv", ".zprofile", ".gitconfig",
	".config/git", ".config/fish", ".config/systemd", ".config/autostart", "Library/LaunchAgents",
}

// steering are files in the home directory that give a later launch its
// grants, its MCP servers, or the address to which a model key is sent.
var steering = []string{
	".claude/settings.json", ".claude.json", ".deepcode/settings.json", ".codex/config.toml",
	".pi/agent/models.json", ".pi/agent/settings.json", ".pi/agent/mcp.json",
}

func protect(layer *policy.Layer, req Request) {
	const source = "built-in: runs outside"
	home := req.Dirs.Home
	if resolved, err := filepath.EvalSymlinks(home); err == nil {
		home = resolved // as the roots are
	}
	for _, root := range req.Roots {
		if info, err := os.Stat(root); err != nil || !info.IsDir() {
			continue
		}
		for _, name := range runOutside {
			layer.Add(policy.Protect, source, root+"/"+name)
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
	for _, name := range steering {
		// One that exists may be a link into a workspace of dotfiles.
		path := filepath.Join(home, name)
		if _, err := os.Lstat(path); err == nil || slices.ContainsFunc(req.Roots, func(root string) bool { return policy.Within(path, root) }) {
			layer.Add(policy.Protect, decides, path)
		}
	}
}
