package settings

import (
	"strings"
	"testing"
)

const projectCodex = "project/" + CodexFile

func TestCodexSettings(t *testing.T) {
	const text = `model = "any"
sandbox_mode = "workspace-write"
[sandbox_workspace_write]
writable_roots = [
  "~/notes/", '../../lib', 'C:\code',
]
network_access = true
[shell_environment_policy]
exclude = ["AWS_*", "*_KEY"]
include_only = ["PATH"]
[mcp_servers.a]
env = { A = "1",
  B = "2" }
sandbox_mode = "read-only"
[[hooks.Stop]]
command = "x"
`
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		w := newWorld(t)
		w.write(projectCodex, saved)
		w.trust()
		w.expect("write H/notes pinned", "write T/lib pinned", `ignored write C:\code`, "ignored setting sandbox_workspace_write.network_access",
			"deny-env AWS_*", "ignored deny-env *_KEY", "ignored setting shell_environment_policy.include_only")
		w.warns("config.toml:5:28: ", `add "*_PROXY"`, "14:1: sandbox_mode does nothing here")
	}
}

func TestCodexPermissionProfiles(t *testing.T) {
	w := newWorld(t)
	w.Agent = "codex"
	w.write(projectCodex, `default_permissions = "team"
[permissions.team]
extends = "base"
filesystem = { ":minimal" = "read", "~/keys" = "deny", ":workspace_roots" = { "." = "write", "**/*.env" = "deny", ci = "read" } }
[permissions.base.network]
enabled = true
domains = { "**.code.example" = "allow", "up.code.example" = "deny" }
[permissions.unused.filesystem]
"/srv" = "write"
`)
	w.trust()
	if w.expect("hide H/keys", "hide P/**/*.env glob", "protect P/ci", "host code.example", "host *.code.example", "deny-host up.code.example").ReadOnly {
		t.Error("a profile that writes is read-only")
	}
	w.write(projectCodex, `default_permissions = ":read-only"`)
	if !w.load().ReadOnly {
		t.Error("the read-only profile was lost")
	}
	w.write(projectCodex, `default_permissions = "elsewhere"`)
	w.warns("is not in this file")
}

func TestBrokenCodexSettingsStopTheLaunch(t *testing.T) {
	for text, want := range map[string]string{
		"a = 1\na = 2":                        "a is already defined",
		"[x":                                  "config.toml:1:",
		"sandbox_mode = 'readonly'":           "write one of",
		"sandbox_mod = 'read-only'":           `did you mean "sandbox_mode"`,
		strings.Repeat("a.", 40) + "a = true": "nested deeper",
	} {
		w := newWorld(t)
		w.write(projectCodex, text)
		w.fails(want, importAdvice)
	}
}

func TestAnotherSandboxsFileIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"extends": "code"}`: "a file of fence's",
		`{"extends": "code", "network": {"allowedDomains": ["a.example"]}}`: "a file of fence's",
		`{"command": {"deny": ["git push"]}}`:                               "cannot enforce command.deny",
		`{"meta": {"name": "a"}, "extends": "default"}`:                     "nono's",
		`{"type": "workspace_readwrite", "networkPolicy": {}}`:              "Cursor's",
		`{"mcpServers": {}}`: "list of MCP servers",
	} {
		w := newWorld(t)
		w.named(text)
		w.fails(want)
	}
	w := newWorld(t)
	w.named(`{"filesystem": {"allowWrite": ["."], "denyRead": ["keys"], "defaultDenyRead": true}, /* legal there */}`)
	w.expect("write P", "hide P/keys", "ignored setting filesystem.defaultDenyRead")
	w.warns()
	w.write(projectSettings, `{"extends": "code"}`)
	w.fails("a file of fence's")
}

func TestClaudesLocksVoidGrants(t *testing.T) {
	w := newWorld(t)
	w.write(projectClaude, `{"sandbox": {"network": {"allowedDomains": ["project.example"], "strictAllowlist": true}}}`)
	w.trust()
	const own = "ignored setting sandbox.network.strictAllowlist"
	w.expect("host project.example", own)
	w.write(userClaude, `{"sandbox": {"network": {"allowedDomains": ["user.example"], "strictAllowlist": true}}}`)
	w.expect("host user.example", "ignored host project.example", own)
	w.managed = w.path("etc")
	w.write("etc/managed-settings.json", `{"sandbox": {"network": {"allowedDomains": ["firm.example"], "allowManagedDomainsOnly": true}}, "permissions": {"deny": ["Read(~/hr)"]}}`)
	w.expect("ignored host user.example", "ignored host firm.example", "hide H/hr", "ignored host project.example", own)
}
