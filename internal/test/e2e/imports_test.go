//go:build linux

package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func selfWorld(t *testing.T) world {
	t.Parallel()
	return newWorld(t, kit.Self())
}

// stderr returns what a launch that must succeed prints.
func (w world) stderr(flags ...string) string {
	w.T.Helper()
	r := w.try("true", flags...)
	w.succeed(r, "true")
	return r.Stderr
}

func TestAnImportReachesNoSocketOfTheMachine(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		temp, err := os.MkdirTemp("/tmp", "usher-")
		must(t, err)
		t.Cleanup(func() { os.RemoveAll(temp) })
		w.Own(temp)
		w.Write(w.Home+"/.claude/settings.json", `{"sandbox": {"filesystem": {"allowWrite": ["/tmp", "`+w.Outside+`"]}}, "permissions": {"allow": ["Edit(//tmp/**)"]}}`)
		for _, dir := range []string{temp, w.Outside} {
			listen(t, "unix", dir+"/agent.sock")
			connect := "socat -u /dev/null UNIX-CONNECT:" + dir + "/agent.sock"
			w.refused(connect)
			w.inside(connect, "--socket", dir+"/agent.sock")
		}
		w.inside("touch /tmp/scratch " + w.Outside + "/made")
	})
}

func TestAnImportLiftsNoProtection(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside("git init -q; mkdir -p gen/out ~/.claude/skills ~/.claude/plans")
		w.Write(w.Home+"/.claude/settings.json", `{"permissions": {
			"allow": ["Edit(.git/config)", "Edit(gen/out/**)", "Edit(~/.claude/**)"], "deny": ["Edit(./gen/**)", "Write(./ledger)"]}}`)
		w.Write("ledger", "kept")
		before := w.Read(".git/config")
		w.try("echo '[alias]' >> .git/config")
		w.equal(w.Read(".git/config"), before)
		for _, file := range []string{"gen/out/x", "ledger", w.Home + "/.claude/skills/x"} {
			w.refused("echo x > " + file)
		}
		w.inside("echo x > " + w.Home + "/.claude/plans/x")
		w.inside("echo x > gen/out/x", "--add-dir", "gen/out")
	})
}

func TestADenyForTheWholeDiskHoldsInEachGrantedTree(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Write(".claude/settings.json", `{"mcpServers": {"a": {}}, "permissions": {"deny": ["Read(//**/.env)", "Read(//**/outside/**/*.key)", "Read(C:\\keys)"]}}`)
		secrets := w.Write("a/.env", "secret") + " " + w.Write(w.Outside+"/.env", "secret") + " " + w.Write(w.Outside+"/b/id.key", "secret")
		w.Write("own.key", "shown")
		r := w.try("cat own.key "+secrets, "--allow-read", w.Outside)
		w.equal(r.Stdout, "shown")
		first, _, _ := strings.Cut(r.Stderr, "\n")
		w.contains(first, "Windows path", "and 1 more")
		w.equal(w.inside("cat "+secrets, "--allow-read", w.Outside, "--no-import"), "secretsecretsecret")
	})
}

func TestEachKindOfSettingsIsQuietOnItsSecondLaunch(t *testing.T) {
	w := selfWorld(t)
	for name, text := range map[string]string{
		".claude/settings.local.json": `{"permissions": {"additionalDirectories": ["../gone", "D:\\lib", "*"]}}`,
		".claude/settings.json":       `{"sandbox": {"enabled": false, "network": {"allowedDomains": ["a.example", "https://b.example/"]}}, /* ours */}`,
		".deepcode/settings.json":     `{"sandbox": {"network": {"allowedDomains": ["a.example"]}}}`,
		".codex/config.toml":          "sandbox_mode = 'read-only'\n",
		".usher/settings.json":        `{"sandbox": {"network": {"allowedDomains": ["a.example"]}}}`,
		"srt-settings.json":           `{"filesystem": {"allowWrite": ["dist"]}}`,
		"fence.json":                  `{"filesystem": {"allowWrite": ["dist"]}, /* ours */}`,
	} {
		var flags []string
		if path := w.Write(name, text); !strings.HasPrefix(name, ".") {
			flags = []string{"--settings", path}
		}
		w.contains(w.stderr(flags...), name)
		w.equal(w.stderr(flags...), "")
	}
	w.contains(w.Must("explain"), "warning", "Windows path", "not trusted yet")
	w.Write(".usher/settings.json", `{"sandbox": {"network": {"allowedDomains": ["other.example"]}}}`)
	w.contains(w.stderr(), "usher trust")
	for range 2 {
		w.contains(w.stderr("--unconfined"), "confinement is off")
	}
}

func TestHarmlessImportsNeverWarn(t *testing.T) {
	w := selfWorld(t)
	const text = `{"permissions": {"allow": ["Edit(dist/**)", "Edit(//tmp/**)"]}, "sandbox": {"credentials": {"preset": "common"}}}`
	w.Write(".claude/settings.json", text)
	w.Write(w.Home+"/.claude/settings.json", text)
	w.equal(w.stderr(), "")
	w.Must("trust", "--yes")
	if out := w.Must("explain"); strings.Contains(out, "warning") {
		t.Error(out)
	}
}

func TestAProjectsCodexSettingsWaitForTrust(t *testing.T) {
	w := selfWorld(t)
	config := "[sandbox_workspace_write]\nwritable_roots = ['" + w.Outside + "']\n[mcp_servers.notes]\nurl = 'https://notes.example/mcp'\n"
	w.Write(".codex/config.toml", config)
	server := func() string {
		var report struct {
			Rules []struct{ Kind, Status string }
		}
		must(t, json.Unmarshal([]byte(w.Must("explain", "--json", "--agent", "codex")), &report))
		for _, r := range report.Rules {
			if r.Kind == "mcp" {
				return r.Status
			}
		}
		return "absent"
	}
	w.refused("touch " + w.Outside + "/x")
	w.equal(server(), "ignored")
	w.contains(w.Must("trust", "--yes"), w.Outside, "notes.example")
	w.inside("touch " + w.Outside + "/x")

	w.Write(".codex/config.toml", "sandbox_mode = 'read-only'\n"+config)
	w.equal(server(), "enforced")
	w.refused("touch x", "--agent", "codex")
	w.inside("touch x", "--agent", "codex", "--no-import")
	w.Write(".codex/config.toml", strings.Replace(config, "notes.example", "other.example", 1))
	w.equal(server(), "ignored")
}

func TestANewWorktreeStartsFromTheMainOne(t *testing.T) {
	w := selfWorld(t)
	docs, keys := w.Mkdir(w.Root, "docs"), w.Mkdir(w.Home, ".aws")
	w.Write(".usher/settings.json", `{"permissions": {"additionalDirectories": ["../docs"]}, "sandbox": {"env": {"pass": ["FORGE_TOKEN"], "set": {"MODE": "test"}}}}`)
	w.Write(".mcp.json", `{"mcpServers": {"plain": {"command": "cat"}, "keyed": {"command": "cat", "env": {"TOKEN": "${FORGE_TOKEN}"}}}}`)
	w.Vars = []string{"FORGE_TOKEN=made-up"}
	w.outside(`git init -q; git add -A; git commit -qm first; git worktree add -q ../trees/same; git worktree add -q ../trees/other; git worktree add -q ../trees/revoked
		sed -i s/docs/home/ ../trees/other/.usher/settings.json; mkdir ../trees/docs ../forged; cp ../trees/same/.git ../forged`)
	w.Must("trust", "--yes")
	w.Must("add-dir", w.Outside, keys)
	w.Must("allow-host", "saved.example")
	w.equal(w.inside("mkdir -p ~/.cache/pip; echo warm > ~/.cache/pip/a; echo mine > ~/notes; echo $FORGE_TOKEN"), "made-up")

	same := []string{"-C", w.Root + "/trees/same"}
	w.Must("why", "net", "saved.example", same[0], same[1])
	w.contains(w.stderr(same...), "main worktree", "saved directories, saved hosts, trust of identical files, caches")
	w.equal(w.stderr(same...), "")
	w.equal(w.inside("touch "+w.Outside+"/x "+docs+"/x; echo $MODE$FORGE_TOKEN; cat ~/.cache/pip/a; echo cold > ~/.cache/pip/a", same...), "test\nwarm")
	for _, script := range []string{"touch ../docs/x", "touch " + keys + "/x", "cat ~/notes", "touch " + w.Workspace + "/x"} {
		w.try(script, same...)
	}
	w.equal(w.outside("find "+w.Root+"/trees/docs "+keys+" . -maxdepth 1 -name x"), "")
	w.refused("cat ~/notes", same...)
	w.contains(w.Must("explain", "--agent", "claude", same[0], same[1]), "keyed is not started: it holds a secret, which a worktree does not inherit")

	w.Must("allow-host", "own.example", same[0], same[1])
	w.Must("remove-dir", w.Outside, same[0], same[1])
	w.refused("touch "+w.Outside+"/y", same...)
	w.equal(w.inside("touch "+w.Outside+"/y; cat ~/.cache/pip/a"), "warm")
	if w.Run("why", "net", "own.example").Code != 1 {
		t.Error("a worktree's host reached the main one")
	}
	w.Must("trust", "--yes", same[0], same[1])
	w.equal(w.inside("echo $FORGE_TOKEN", same...), "made-up")

	w.equal(w.inside("echo $MODE", "-C", w.Root+"/trees/other"), "")
	w.Must("trust", "--revoke", "-C", w.Root+"/trees/revoked")
	w.equal(w.inside("echo $MODE", "-C", w.Root+"/trees/revoked"), "")
	w.refused("touch "+w.Outside+"/z", "-C", w.Root+"/forged")
}

func TestAPluginWithNoProcessIsANote(t *testing.T) {
	w := selfWorld(t)
	w.Write(w.Outside+"/plugin.json", `{"name": "a", "version": "1", "contributes": {"skills": ["skills"]}}`)
	w.contains(w.stderr("--plugin", w.Outside), "no process to start")
}
