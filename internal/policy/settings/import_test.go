package settings

import (
	"strings"
	"testing"

	"github.com/usher/usher/internal/sys/jsonfile"
)

const importAdvice = "pass --no-import"

func TestClaudePermissionRules(t *testing.T) {
	w := newWorld(t)
	w.write(projectClaude, fixture(t, "claude/rules.json"))
	w.trust()
	w.expect("write /var/builds pinned", "write P/out pinned", "ignored write P/**/*.md glob",
		"ignored setting Write(//var/other/**)", "ignored setting Read(~/papers/**)",
		"host wiki.example", "host *.static.example", "ignored host WebFetch(domain:files.*)",
		"hide H/.kube", "hide P/**/.secrets glob except P/**/sample.key", "hide P/**/*.key glob except P/**/sample.key",
		"hide P/**/exports glob", "hide P/config/live.yaml", "hide P/app/(admin)/[id]", "protect P/go.sum", "deny-host track.static.example")
	w.warns("write Edit(...)", "is not a host")
}

func TestClaudeLists(t *testing.T) {
	w := newWorld(t)
	w.write("project/.claude/settings.local.json", fixture(t, "claude/lists.json"))
	w.trust()
	got := w.expect(`ignored write D:\work\lib`, `ignored write \temp`, "ignored write *", "ignored write //",
		"ignored setting sandbox.enabled", "ignored setting sandbox.excludedCommands",
		"write P/dist pinned", "write /var/cache/app pinned", "read P additive pinned", "protect P/*.lock glob",
		"hide H/certs/*.crt glob", "hide /**/*.pfx glob", "hide H/box/{x,y}",
		"host mirror.example", "host [::1]:9443", "ignored host http://site.example/path", "ignored host %2A.img.example", "deny-host push.mirror.example",
		"ignored setting sandbox.network.allowUnixSockets", "ignored setting sandbox.network.allowLocalBinding",
		"hide H/.tokens", "deny-env RELEASE_KEY", "ignored setting WIKI_KEY", "write T/guide pinned", "write H/drafts pinned")
	w.warns("Windows path", "Windows path", "no patterns", "whole disk", `write "site.example"`, `write "*.img.example"`, "cannot mask")
	if got.DisabledBy != "" {
		t.Error("an imported file turned confinement off")
	}
}

func TestClaudePathsFollowTheFileThatHoldsThem(t *testing.T) {
	const text = `{"permissions": {"deny": ["Read(/a)", "Read(./b)"]}, "sandbox": {"filesystem": {"denyRead": ["/c", "d"], "allowWrite": ["."]}}}`
	w := newWorld(t)
	w.write(userClaude, text)
	w.expect("hide H/.claude/a", "hide P/b", "hide /c", "hide H/.claude/d", "ignored write .")
	w.warns(`"d" follows ~/.claude here`, "not the project")

	w.write("home/alt/settings.json", text)
	w.Env = append(w.Env, "CLAUDE_CONFIG_DIR=~/alt")
	w.expect("hide H/alt/a", "hide P/b", "hide /c", "hide H/alt/d", "ignored write .")

	w.NoImport = true
	w.named(text)
	w.expect("hide T/named/a", "hide P/b", "hide /c", "hide P/d", "write P")
}

func TestWrongKeysAreNamedAndNeverGrant(t *testing.T) {
	w := newWorld(t)
	w.write(projectClaude, fixture(t, "claude/wrong-keys.json"))
	w.fails(`:10:5: a restriction would be lost: unknown key "sandbox.denyWrite"; did you mean "sandbox.filesystem.denyWrite"?`,
		`"permissions.additionalDirectories"?`, "belong in .mcp.json", `"sandbox.filesystem.allowWrite"?`, `"sandbox.network.allowedDomains"?`,
		`"sandbox.network.allowedDomains"?`, `"sandbox.enableWeakerNestedSandbox"?`, importAdvice)

	w.write(projectClaude, `{"sandbox": {"additionalWritePaths": ["/out"], "denyRead": [], "novel": 1}, "hooks": {}, "deniedMcpServers": ["a"]}`)
	w.trust()
	w.expect()
	w.warns("additionalWritePaths", "denyRead", `"sandbox.novel" does nothing`)
}

func TestAnImportThatLosesARestrictionStopsTheLaunch(t *testing.T) {
	for text, want := range map[string]string{
		`{"deny": ["Read(.env)"]}`:                                          `did you mean "permissions.deny"?`,
		`{"prmissions": {"deny": ["Read(.env)"]}}`:                          `did you mean "permissions"?`,
		`{"permissions": {"sandbox": {"filesystem": {"denyRead": ["a"]}}}}`: `did you mean "sandbox"?`,
		`{"sandbox": {"network": {"blockedHosts": ["a.example"]}}}`:         `"sandbox.network.deniedDomains"?`,
		`{"sandbox": [{"filesystem": {"denyRead": ["a"]}}]}`:                "must be an object",
		`{"sandbox": {"filesystem": {"denyRead": "a"}}}`:                    "must be a list",
		`{"sandbox": {"network": {"deniedDomains": ["a.*"]}}}`:              "is not a host",
		`{"sandbox": {"credentials": {"envVars": ["KEY"]}}}`:                "must look like",
		`{"permissions": {"deny": ["Read(a)"], "deny": []}}`:                "appears twice",
		`{"permissions": {"deny": ["Read(.env"]}}`:                          "malformed",
		`{"permissions": {"deny": ["Read($KEYS/a)"]}}`:                      "variables are not expanded",
		`{"permissions": {"deny": ["Read(.env)"]`:                           "ends too early",
	} {
		w := newWorld(t)
		w.write(projectClaude, text)
		w.fails(want, importAdvice)
	}
}

func TestUnknownKeysAreBounded(t *testing.T) {
	w := newWorld(t)
	w.write(projectClaude, "{"+strings.Repeat(`"theme": 1,`, maxUnknown)+`"deny": ["Read(.env)"]}`)
	w.fails("more unknown keys than the limit of 1000", importAdvice)
}

func TestSloppyImportsKeepTheirDenies(t *testing.T) {
	w := newWorld(t)
	w.write(projectClaude, "\ufeff{ // team\r\n"+`"sandbox": {"network": null, "filesystem": {"allowWrite": ["$HOME/out"], "denyRead": ["$HOME/.aws", "keys\\live",]}},
		"permissions": {"deny": ["Read(./box/**)", "Read(!box/open)"]}}`)
	w.write("project/.claude/settings.local.json", "")
	w.write("project/.deepcode", "")
	w.expect("ignored write $HOME/out", "hide H/.aws", "hide P/keys/live", "hide P/box", "ignored setting Read(!box/open)")
	w.warns("Claude Code rejects comments", `write "~/out"`, `reads it as "~/.aws"`, `reads it as "keys/live"`, "stays denied whole")
}

func TestAnImportThatOpensTheHomeIsPointedOut(t *testing.T) {
	w := newWorld(t)
	w.write(userClaude, `{"permissions": {"allow": ["Edit(~/**)", "Edit(~/notes/**)"]}}`)
	w.expect("write H", "write H/notes")
	w.warns("makes your real home writable")
}

func TestDeepCodeSettings(t *testing.T) {
	w := newWorld(t)
	w.write("home/.deepcode/settings.json", fixture(t, "deepcode.json"))
	got := w.expect("write /var/builds", "host wiki.example", "hide P/.env", "hide P/.env?* glob", "protect /etc/app",
		"ignored setting sandbox.excludedCommands", "hide P/private", "ignored setting sandbox.network.allowUnixSockets", "write T/guide")
	w.warns()
	if !got.ReadOnly {
		t.Error("the read-only mode was lost")
	}
}

func TestSrtSettings(t *testing.T) {
	w := newWorld(t)
	w.named(fixture(t, "srt.json"))
	w.expect("write P", "write P/out", "read H/vault/public additive", "hide H/vault", "hide P/**/*.secret glob", "hide P/odd*name", "protect P/.env.* glob",
		"host wiki.example", "host localhost", "deny-host *:22", "deny-host 203.0.113.7", "ignored setting 10.1.0.0/16",
		"deny-env WIKI_KEY", "ignored setting ignoreViolations")
	w.warns("withholds it instead")

	w.named(`{"filesystem": {"allowWrite": ["/var/out"]}}`)
	w.warns("srt would keep the workspace read-only")
	w.named(`{"network": {"denyWrite": ["wiki.example/admin"], "deniedResolvedAddresses": ["203.0.113.0/24"]}, "credential": {"files": [{"mode": "deny"}]}}`)
	w.fails("cannot enforce network.denyWrite", "cannot deny the range", `did you mean "credentials"?`)
}

func TestTheUserChoosesWhatIsImported(t *testing.T) {
	w := newWorld(t)
	w.write(projectClaude, filesystem("denyRead", "/claude"))
	w.write("home/.deepcode/settings.json", filesystem("denyRead", "/deepcode"))
	for imports, want := range map[string][]string{
		"true": {"hide /deepcode", "hide /claude"}, `["claude"]`: {"hide /claude"}, "[]": nil, "false": nil,
	} {
		w.write(userSettings, `{"imports": `+imports+"}")
		w.expect(want...)
	}
}

func TestNamedFilesShowTheirDialect(t *testing.T) {
	for text, want := range map[string]dialect{
		filesystem("denyRead", "a"):      usher,
		`{"sandbx": {}}`:                 usher,
		fixture(t, "v1/settings.json"):   usher,
		fixture(t, "claude/rules.json"):  claude,
		fixture(t, "claude/lists.json"):  claude,
		fixture(t, "deepcode.json"):      deepCode,
		fixture(t, "srt.json"):           srt,
		`{"$schema": "x/claude-1.json"}`: claude,
	} {
		doc, err := jsonfile.Parse("f", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if got := detect(doc.Root); got != want {
			t.Errorf("%.60s reads as %s, want %s", text, got, want)
		}
	}
}
