//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/usher/usher/internal/test/kit/agents"
)

// alike runs a script on both sides, which must print what is wanted.
func (w world) alike(script, want string) {
	w.T.Helper()
	w.equal(w.outside(script), want)
	w.equal(w.inside(script), want)
}

func (w world) program(path, script string) {
	must(w.T, os.Chmod(w.Write(path, "#!/bin/sh\n"+script+"\n"), 0o755))
}

func TestATerminalDescribedOnlyInTheHomeWorks(t *testing.T) {
	w := selfWorld(t)
	w.Write("own.ti", "made-up|a terminal,\n\tcolors#77,\n")
	w.outside("tic -o ~/.terminfo own.ti")
	w.Vars = []string{"TERM=made-up"}
	w.alike("tput colors", "77")
	w.outside("mv ~/.terminfo ~/described")
	w.Vars = append(w.Vars, "TERMINFO="+w.Home+"/described")
	w.alike("tput colors", "77")
}

func TestToolsKeepTheirPreferences(t *testing.T) {
	w := selfWorld(t)
	w.Write(".hidden", "needle\n")
	w.Write(w.Home+"/sdk/include/answer.h", "#define ANSWER 42\n")
	w.Write(w.Home+"/.bashrc", "export KEY=made-up")
	w.Vars = []string{"RIPGREP_CONFIG_PATH=" + w.Write(w.Home+"/.config/rg", "--hidden"), "CPATH=" + w.Home + "/sdk/include", "CFLAGS=-P"}
	w.alike("rg -l needle .; echo ANSWER | cc $CFLAGS -E -include answer.h -", "./.hidden\n42")
	w.refused("cat ~/.bashrc")
}

func TestPnpmAddsOnEitherSideInTurn(t *testing.T) {
	w := withPinnedTools(t, "pnpm")
	w.nodeProject(t)
	const add = "pnpm add dep; pnpm remove dep"
	w.outside(add)
	w.inside(add+"; rm -r node_modules; pnpm add dep", "--allow-registry", "npm")
	w.outside("pnpm remove dep; pnpm add dep")
}

func TestFnmSwitchesVersionsInsideAlone(t *testing.T) {
	w := selfWorld(t)
	for _, version := range []string{"v20.1.0", "v22.2.0"} {
		w.program(w.Home+"/.local/share/fnm/node-versions/"+version+"/installation/bin/node", "echo "+version)
	}
	w.Write(".node-version", "20.1.0\n")
	w.Vars = []string{"PATH=" + filepath.Dir(agents.Tool(t, "fnm")) + ":/usr/bin:/bin"}
	w.equal(w.outside(`fnm default 22.2.0; eval "$(fnm env --shell bash)"
		`+w.Command().Path+` run -- sh -ec 'node; fnm current; fnm use >&2; node'; node`), "v22.2.0\nv22.2.0\nv20.1.0\nv22.2.0")
}

func TestMiseKeepsItsDefaultVersionsAndNotItsSecrets(t *testing.T) {
	w := selfWorld(t)
	w.Write(w.Home+"/.config/mise/config.toml", "[tools]\nnode = '22'\npython = [{version = '3.12'}, '3.11']\n[env]\nKEY = 'made-up'\n")
	w.equal(w.inside("sed 1d ~/.config/mise/config.toml"), "[tools]\n\"node\" = [\"22\"]\n\"python\" = [\"3.12\", \"3.11\"]")
}

func TestBrowsersForTestsAreFoundReadOnly(t *testing.T) {
	w := selfWorld(t)
	cache := w.Home + "/.cache/ms-playwright"
	w.program(cache+"/chromium_headless_shell-1200/chrome-linux/headless_shell", "echo playwright")
	w.program(w.Home+"/.cache/puppeteer/chrome/linux-140.0/chrome", "echo puppeteer")
	w.Write(cache+"/mcp-chrome-12ab/Cookies", "made-up")
	w.alike(cache+"/chromium*/*/headless_shell; ~/.cache/puppeteer/*/*/chrome", "playwright\npuppeteer")
	w.refused("touch " + cache + "/chromium_headless_shell-1200/new")
	w.refused("cat " + cache + "/mcp-chrome-12ab/Cookies")
	w.inside("mkdir " + cache + "/firefox-1500")
}

func TestGpgWorksWithAKeyringOfItsOwn(t *testing.T) {
	w := selfWorld(t)
	w.Write(w.Home+"/.gnupg/private-keys-v1.d/own.key", "made-up")
	w.Write("text", "hello")
	w.alike("gpg --batch --no-autostart --quiet --store -o - text 2>/dev/null | gpg --batch --no-autostart --quiet -d 2>/dev/null", "hello")
	w.inside("gpg --no-autostart --list-keys")
	w.refused("cat ~/.gnupg/*/own.key")
	w.equal(w.inside("echo $GNUPGHOME", "--env", "GNUPGHOME=/tmp/chosen"), "/tmp/chosen")
}
