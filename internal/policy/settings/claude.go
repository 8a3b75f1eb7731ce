package settings

import (
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
)

func (f *file) claudeKeys() []key {
	paths := func(kind policy.Kind) func(*node) {
		return f.texts(func(n *node) {
			if base, ok := f.claudeBase(n, kind); ok {
				f.addPath(n, kind, base, false)
			}
		})
	}
	return slices.Concat(
		f.sharedKeys(paths),
		f.permissionKeys(f.claudeRulePath),
		f.runtimeKeys("sandbox.", f.claudeBase),
		f.unhonoured("sandbox.", "excludedCommands allowUnsandboxedCommands", noEscape),
		f.unhonoured("sandbox.", "failIfUnavailable", already),
		f.unhonoured("sandbox.", "autoAllowBashIfSandboxed", "prompts are the agent's own affair"),
		f.unhonoured("permissions.", "blockWritesOutsideWorkingDirectories", already),
		f.lockKeys(),
		[]key{
			{path: "sandbox.enabled", read: f.when("false", func(n *node) { f.ignoreKey(n, staysOn) })},
			f.misplaced("mcpServers", "servers belong in .mcp.json"),
			f.misplaced("ignorePatterns", "to hide a path, put Read(path) under permissions.deny"),
		},
	)
}

// misplaced returns a key that people write in a file where it does nothing.
func (f *file) misplaced(name, advice string) key {
	return key{path: name, read: func(n *node) {
		if isSet(n) {
			f.report(policy.Warning, n.Key, "%q does nothing in this file; %s", name, advice)
		}
	}}
}

// claudeBase returns what a relative path under "sandbox" follows. In user
// settings that is the file's own directory, which few people expect.
func (f *file) claudeBase(n *node, kind policy.Kind) (string, bool) {
	if f.place != inUser || strings.HasPrefix(n.Text, "/") || strings.HasPrefix(n.Text, "~") || strings.HasPrefix(n.Text, "$") {
		return f.root, true
	}
	dir := path.Dir(f.path)
	if kind.IsGrant() && !strings.HasPrefix(path.Join(dir, wholeDir(n.Text)), dir+"/") {
		f.skip(n, kind, "in Claude Code's user settings it follows "+f.dirs.Short(dir)+", not the project; write the whole path")
		return "", false
	}
	f.report(policy.Warning, n, "%.80q follows %s here, not the project; to cover each project, put it in usher's user settings", n.Text, f.dirs.Short(dir))
	return dir, true
}

// claudeRulePath reads the path in Read(...) or Edit(...), which is spelt as
// in .gitignore, with // for the root of the disk.
func (f *file) claudeRulePath(text string, kind policy.Kind) []writtenPath {
	at := f.anchor(text, f.root)
	at.escapes = true
	switch name := wholeDir(text); {
	case strings.HasPrefix(text, "//") || at.base == f.dirs.Home && strings.HasPrefix(text, "~"):
	case strings.HasPrefix(text, "/") && f.layer.Origin == policy.Project:
		at.base = f.root
	case strings.HasPrefix(text, "/"):
		at.base = path.Dir(f.path)
	case name == "" || name == "." || name == ".." || strings.Contains(name, "/"):
	case !kind.IsGrant() || !strings.Contains(text, "/"):
		at.rest = "**/" + name
	}
	return []writtenPath{at}
}
