package settings

import (
	"cmp"
	"path/filepath"
	"runtime"
)

// managedSources returns an administrator's settings for Claude Code. Their
// denies are meant for its own sandbox too, whose place the jail takes.
func (req Request) managedSources() []source {
	dir := "/etc/claude-code"
	if runtime.GOOS == "darwin" {
		dir = "/Library/Application Support/ClaudeCode"
	}
	dir = cmp.Or(req.managed, dir)
	parts, _ := filepath.Glob(filepath.Join(dir, "managed-settings.d/[^.]*.json")) // the pattern is valid
	var all []source
	for _, path := range append([]string{filepath.Join(dir, "managed-settings.json")}, parts...) {
		all = append(all, source{path, inManaged, claude, req.Workspace})
	}
	return all
}
