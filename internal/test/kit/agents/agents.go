// Package agents finds the tools that scripts/install-tools installs, and keeps
// tests that run the real agent CLIs away from any network but loopback.
package agents

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

// Names lists the real agent CLIs.
func Names() []string { return []string{"claude", "codex", "pi"} }

func toolsDir() string {
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	if os.Geteuid() == 0 {
		cache = "/var/cache" // as in scripts/install-tools
	}
	return cmp.Or(os.Getenv("USHER_TEST_TOOLS"), filepath.Join(cache, "usher-test"))
}

func binDirs() []string {
	var dirs []string
	for _, tool := range []string{"npm", "node", "uv", "gh", "fnm"} {
		dirs = append(dirs, filepath.Join(toolsDir(), tool, "bin"))
	}
	return dirs
}

// Editor returns the directory of code-server and of the Node that it is built for.
func Editor(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(toolsDir(), "editor/bin")
	if _, err := os.Stat(filepath.Join(dir, "code-server")); err != nil {
		kit.Unavailable(t, "code-server is not installed; run scripts/install-tools")
	}
	return dir
}

// Tool returns the path of an installed program, such as claude, node, pnpm or uv.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, dir := range binDirs() {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
	}
	kit.Unavailable(t, name+" is not installed; run scripts/install-tools")
	return ""
}

// Package returns the directory of an installed npm package.
func Package(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.Join(toolsDir(), "npm/lib/node_modules", name)
	if _, err := os.Stat(dir); err != nil {
		kit.Unavailable(t, name+" is not installed; run scripts/install-tools")
	}
	return dir
}

// Path returns a PATH=... entry with those tools before the system's.
func Path() string {
	return "PATH=" + strings.Join(append(binDirs(), "/usr/bin", "/bin"), string(filepath.ListSeparator))
}
