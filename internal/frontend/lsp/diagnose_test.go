package lsp

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sys/dirs"
)

func request() settings.Request {
	return settings.Request{Dirs: dirs.Dirs{Home: "/h", Config: "/h/.config/usher"}, Workspace: "/w", Named: []string{"/etc/policy.json"}}
}

func TestDiagnostics(t *testing.T) {
	const own = "/w/.usher/settings.json"
	for _, c := range []struct{ name, path, text, want string }{
		{"clean", own, "{} // fine", ""},
		{"unknown key", own, "{\n  \"sandbx\": {}\n}", `1 1:2-1:10 unknown key "sandbx"`},
		{"after wide characters", own, `{/*é😀*/"sandbx": {}}`, "1 0:8-0:16"},
		{"after a byte order mark", own, "\ufeff{\"sandbx\": {}}", "1 0:2-0:10"},
		{"CRLF", own, "{\r\n\r\n \"sandbx\": {}}", "1 2:1-2:9"},
		{"CR", own, "{\r\r \"sandbx\": {}}", "1 2:1-2:9"},
		{"syntax", own, "{\n sandbox: {}}", "1 1:1-1:8"},
		{"cut short", own, "{\n", "1 1:0-1:0 the file ends too early"},
		{"too large", own, strings.Repeat(" ", 2<<20), "1 0:0-0:1 the file is larger than the limit of 1 MiB"},
		{"user key in a project", "/other/.usher/settings.json", `{"backend": "bwrap"}`, "1 0:1-0:10 only your own settings"},
		{"user key at home", "/h/.config/usher/settings.json", `{"backend": "bwrap"}`, ""},
		{"Claude Code", "/w/.claude/settings.local.json", `{"additionalDirectories": ["a"]}`, "2 0:1-0:24 unknown key"},
		{"DeepCode", "/h/.deepcode/settings.json", `{"sandbox": {"excludedCommands": ["git"]}}`, "3 0:13-0:31 usher ignores this key"},
		{"srt", "/h/.srt-settings.json", `{"filesystem": {"denyRaed": ["a"]}}`, "1 0:16-0:26 a restriction would be lost"},
		{"named", "/etc/policy.json", `{"version": 9}`, "1 0:12-0:13"},
		{"environment", "/w/triage.env.json", `{"model": "a", "sandbox": {"trust": "internal"}}`, "1 0:36-0:46 sandbox.trust"},
		{"environment in YAML", "/w/triage.yaml", "# 😀\nsandbox: {trust: internal}\n", "1 1:17-1:25 sandbox.trust"},
		{"sound environment", "/w/triage.seat.yaml", "sandbox: {trust: public}\n", ""},
		{"conda's environment", "/w/environment.yml", "name: a\ndependencies: [b]\n", ""},
		{"an editor's settings", "/w/.vscode/settings.json", `{"sandbox": 1}`, ""},
	} {
		var got string
		for _, d := range diagnose(request(), c.path, c.text) {
			from, to := d.Range.Start, d.Range.End
			got += fmt.Sprintf("%d %d:%d-%d:%d %s\n", d.Severity, from.Line, from.Character, to.Line, to.Character, d.Message)
		}
		if !strings.HasPrefix(got, c.want) || strings.Count(got, "\n") != min(len(c.want), 1) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
