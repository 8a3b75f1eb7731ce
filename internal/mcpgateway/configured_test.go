package mcpgateway

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/rawjson"
)

const secret = "made-up-secret"

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func newTestScope(t *testing.T, env ...string) scope {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := scope{workspace: root + "/work", writable: []string{root + "/work"}, confined: true, env: append(env, "HOME="+root+"/home")}
	s.dirs, _ = dirs.Find(s.env)
	return s
}

// wantShown checks what explain says of each entry, by name and in order.
func wantShown(t *testing.T, c *configured, want ...string) {
	t.Helper()
	if len(c.entries) != len(want) {
		t.Fatalf("got %d entries, want %d; notes: %v", len(c.entries), len(want), c.allNotes())
	}
	for i, e := range c.entries {
		r := e.rule()
		got := fmt.Sprintf("%s %s: %s%s %s", r.Target, r.Status, r.Reason, r.Detail, slices.Concat(e.remarks, e.advice()))
		head, part, _ := strings.Cut(want[i], ": ")
		if !strings.HasPrefix(got, head+": ") || !strings.Contains(got, part) {
			t.Errorf("got  %s\nwant %s", got, want[i])
		}
	}
	if all := fmt.Sprint(c.allNotes(), c.warnings()); strings.Contains(all, secret) {
		t.Errorf("a secret is shown: %s", all)
	}
}

func claudeUser(t *testing.T, servers string, env ...string) *configured {
	t.Helper()
	s := newTestScope(t, env...)
	write(t, s.dirs.Home+"/.claude.json", `{"mcpServers": {`+servers+`}}`)
	return findConfigured(s, "claude")
}

func TestUsualEntriesLoadWithAdvice(t *testing.T) {
	wantShown(t, claudeUser(t, `
		"floating": {"type": "stdio", "command": "npx", "args": ["-y", "@team/tool@latest"], "env": {}},
		"pinned": {"command": "uvx", "args": ["tool==1.2"], "timeout": 5},
		"near": {"command": "node", "args": ["--env-file", ".env", "bin/serve.js"], "cwd": "./"},
		"moved": {"command": "node", "args": ["d:\\code\\serve.js"]},
		"My Wiki": {"type": "http", "url": "https://wiki.example/mcp?team=a"}`),
		"floating enforced: unpinned",
		`pinned enforced: runs uvx tool==1.2 ["timeout" has no effect under usher]`,
		"near enforced: runs node --env-file .env bin/serve.js [it needs a .env file",
		"moved enforced: Windows path",
		"My_Wiki enforced: http https://wiki.example/mcp?... []")
}

func TestVariablesAreFilledEverywhereAndNeverShown(t *testing.T) {
	c := claudeUser(t, `
		"far": {"type": "sse", "url": "https://${WIKI:-wiki.example}/${WIKI_TOKEN}/sse", "headers": {"X-Key": "${WIKI_TOKEN}"}},
		"near": {"command": "wiki", "args": ["-v", "${LEVEL:-warn}", "${WIKI_TOKEN}"], "env": {"T": "${WIKI_TOKEN}"}},
		"lost": {"command": "wiki", "args": ["${NOWHERE}/db"]},
		"signed": {"type": "http", "url": "https://s.example", "headersHelper": "sh sign.sh"}`, "WIKI_TOKEN="+secret)
	wantShown(t, c,
		"far enforced: sse https://wiki.example/[redacted]/sse",
		"near enforced: runs wiki -v warn [redacted]",
		"lost ignored: NOWHERE is not set",
		"signed enforced: from the command sh sign.sh")
	if far, near := c.entries[0], c.entries[1]; !strings.Contains(far.URL, secret) || far.Headers["X-Key"] != secret || near.Env["T"] != secret {
		t.Errorf("got %+v and %+v", far.Server, near.Server)
	}
}

func TestEachOddEntryGetsItsOwnDiagnostic(t *testing.T) {
	wantShown(t, claudeUser(t, `
		"a": {"url": "https://a.example"},
		"b": {"transport": "sse", "url": "https://a.example"},
		"c": {"transport": {"type": "http", "url": "https://a.example"}},
		"d": {"type": "http", "serverUrl": "https://a.example"},
		"e": {"command": "wiki --token `+secret+`"},
		"f": {"transport": "stdio", "command": ["wiki"]},
		"g": {"type": "http", "url": "https://a.example", "command": "wiki"},
		"h": {"command": "wiki", "command": "other"},
		"i": "wiki",
		"j": {"command": "wiki", "args": "-v"},
		"k": {"type": "streamable-http", "url": "https://a.example"},
		"l": {"command": "wiki"}`),
		`a ignored: needs "type"`, `b ignored: "transport" is not read`, `c ignored: "transport" is not read`,
		`d ignored: name it "url"`, "e ignored: no shell reads it", "f ignored: only a seat's environment", "g ignored: ambiguous",
		"h ignored: given twice", "i ignored: must be an object", `j ignored: "args" must be a list`,
		"k enforced: http https://a.example", "l enforced: runs wiki")
}

func TestAFileThatCannotBeReadIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"servers": {"a": {"command": "wiki"}}}`: `.mcp.json:1:1: its MCP servers are not used: "mcpServers" was expected`,
		"{\n  \"mcpServers\": {'a': 1}}":          ".mcp.json:2:18: its MCP servers are not used",
	} {
		s := newTestScope(t)
		write(t, s.workspace+"/.mcp.json", text)
		write(t, s.dirs.Home+"/.claude.json", "\ufeff// edited\r\n"+`{"mcpServers": {"mine": {"command": "wiki"},}}`)
		c := findConfigured(s, "claude")
		wantShown(t, c, "mine enforced: runs wiki")
		if got := c.warnings(); len(got) != 1 || !strings.Contains(got[0].Source+": "+got[0].Message, want) {
			t.Errorf("got %v, want %q", got, want)
		}
	}
}

func TestClaudesScopesKeepTheirOrder(t *testing.T) {
	s := newTestScope(t)
	write(t, s.workspace+"/.mcp.json", `{"mcpServers": {"b": {"command": "project"}}}`)
	write(t, s.dirs.Home+"/.claude.json", fmt.Sprintf(`{"history": %q,
		"mcpServers": {"a": {"command": "user"}, "b": {"command": "user"}, "c": {"command": "user"}},
		"projects": {"/other": {"mcpServers": {"z": {"command": "other"}}}, %q: {"mcpServers": {"a": {"command": "local"}}, "disabledMcpServers": ["c"]}}}`,
		strings.Repeat("x", 2<<20), s.workspace))
	wantShown(t, findConfigured(s, "claude"),
		"a enforced: runs local", "b ignored: usher trust", "a ignored: has the same name", "b enforced: runs user", "c ignored: turned off")
}

func TestAProjectsServerThatWasRejectedInClaudeCodeStaysOff(t *testing.T) {
	s := newTestScope(t)
	write(t, s.workspace+"/.mcp.json", `{"mcpServers": {"a": {"command": "x"}, "b": {"command": "x"}, "c": {"command": "x"}, "d": {"command": "x"}}}`)
	write(t, s.dirs.Home+"/.claude/settings.json", `{"disabledMcpjsonServers": ["a"]}`)
	write(t, s.workspace+"/.claude/settings.json", `{"disabledMcpjsonServers": ["b"]}`)
	write(t, s.workspace+"/.claude/settings.local.json", `{"disabledMcpjsonServers": ["c"]}`)
	wantShown(t, findConfigured(s, "claude"), "a ignored: turned off", "b ignored: turned off", "c ignored: turned off", "d ignored: usher trust")
}

func TestAFileThatTheSandboxCanWriteIsNotUsed(t *testing.T) {
	s := newTestScope(t, "CODEX_HOME=.codex-home")
	write(t, s.workspace+"/.codex-home/config.toml", "[mcp_servers.a]\ncommand = 'wiki'")
	wantShown(t, findConfigured(s, "codex"), "a ignored: the sandbox can write this file")
}

func TestCodexEntries(t *testing.T) {
	s := newTestScope(t, "WIKI_TOKEN="+secret)
	write(t, s.dirs.Home+"/.codex/config.toml", "\ufeff"+`model = "m"
[mcp_servers.a]
command = "wiki"
args = ["${WIKI_TOKEN}"]
env_vars = ["WIKI_TOKEN"]
env = {
  PORT = 80,
}
disabled_tools = ["erase"]
[mcp_servers.b]
url = "https://wiki.example"
bearer_token_env_var = "WIKI_TOKEN"
sandbox_mode = "read-only"
[mcp_servers.c]
url = "https://wiki.example"
bearer_token_env_var = "NOWHERE"
[mcp_servers.d]
command = "wiki"
enabled = false
`)
	c := findConfigured(s, "codex")
	wantShown(t, c, "a enforced: runs wiki ${WIKI_TOKEN}", `b enforced: "sandbox_mode" has no effect`, "c ignored: NOWHERE is not set", "d ignored: turned off")
	a, b := c.entries[0], c.entries[1]
	if a.Env["WIKI_TOKEN"] != secret || a.Env["PORT"] != "80" || a.tools.allows(rawjson.Encode("erase")) || b.Headers["Authorization"] != "Bearer "+secret {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestPiEntries(t *testing.T) {
	s := newTestScope(t, "WIKI_TOKEN="+secret)
	write(t, s.dirs.Home+"/.pi/agent/mcp.json", `{"mcpServers": {
		"a": {"url": "https://wiki.example", "headers": {"Authorization": "Bearer $WIKI_TOKEN!"}, "toolExposure": {"delete_*": "hidden"}},
		"b": {"command": "~/wiki"},
		"c": {"command": "wiki", "env": {"T": "!cat token"}}}}`)
	c := findConfigured(s, "pi")
	wantShown(t, c, "a enforced: http https://wiki.example", "b enforced: runs "+s.dirs.Home+"/wiki", "c ignored: is a command")
	if a := c.entries[0]; a.Headers["Authorization"] != "Bearer "+secret+"!" || a.tools.allows(rawjson.Encode("delete_page")) || !a.tools.allows(rawjson.Encode("read")) {
		t.Errorf("got %+v", a)
	}
}

func TestSecretsAreToldFromSettings(t *testing.T) {
	for text, want := range map[string]bool{
		`"env": {"LOG_LEVEL": "debug", "STORE": "/var/lib/wiki/pages-0123456789abcdefghij", "MAX_TOKENS": "9"}`: false,
		`"args": ["-y", "@modelcontextprotocol/server-filesystem@2025.1.14", "--port", "80", "."]`:              false,
		`"env": {"API": "https://wiki.example/api/v2?team=docs", "EMPTY_TOKEN": ""}`:                            false,
		`"args": ["--no-auth", "--verbose"]`:                                                                    false,
		`"env": {"WIKI_PAT": "x"}`:                                                                              true,
		`"env": {"WIKI": "correct horse battery"}`:                                                              true,
		`"args": ["--api-key", "x"]`:                                                                            true,
		`"args": ["--accessToken=x"]`:                                                                           true,
		`"args": ["--header", "Authorization: Bearer x"]`:                                                       true,
		`"args": ["postgres://owner:x@db.example/wiki"]`:                                                        true,
		`"args": ["https://wiki.example/mcp?a=b&api_key=x"]`:                                                    true,
		`"args": ["abc_0123456789abcdefghijklmn"]`:                                                              true,
	} {
		if e := claudeUser(t, `"a": {"command": "wiki", `+text+`}`).entries[0]; e.holdsSecret() != want {
			t.Errorf("%s: secrets %q", text, e.secrets)
		}
	}
}

func TestTrustShowsWhatAnEntryWouldRunAndSend(t *testing.T) {
	got := ListProject(settings.ServerFile{Path: ".mcp.json", Raw: []byte(`{"mcpServers": {
		"a": {"command": "node", "args": ["x\u001b[2K.js"], "env": {"TOKEN": "` + secret + `"}},
		"b": {"type": "http", "url": "https://b.example", "headers": {"Authorization": "${MY_KEY}"}, "headersHelper": "sign"},
		"c": {"type": "http"}}}`)})
	want := []string{
		`MCP server a: command "node", args ["x\x1b[2K.js"], env "TOKEN=[redacted]"`,
		`MCP server b: url "https://b.example", headersHelper "sign", headers "Authorization=${MY_KEY}"`,
		`MCP server c: problem: it needs a "url"`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestASeatsServersAreDescribed(t *testing.T) {
	rules := Describe([]environment.Server{environment.Shipped(), {Name: "leaky", Command: []string{"wiki", "${COMMONLY_AGENT_TOKEN}"}}})
	if !strings.Contains(rules[0].Detail, "built-in") || !strings.Contains(rules[1].Reason, "command line") {
		t.Errorf("got %+v", rules)
	}
}

func FuzzEntries(f *testing.F) {
	f.Add([]byte(`{"mcpServers": {"a": {"command": "npx", "args": ["${A:-b}", "--key=$B"], "env": {"K": "$A"}}, "b": {"type": "sse", "url": "http://a?b"}}}`))
	f.Add([]byte("[mcp_servers.a]\nurl = 'https://u:p@a'\nenv_http_headers = {A = 'A'}\nenabled_tools = ['a']"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		ListProject(settings.ServerFile{Path: "f", Raw: raw})
		for d, parse := range map[dialect]func(string, []byte) (*jsonfile.Node, error){claude: serverTable, pi: serverTable, codex: codexTable} {
			table, _ := parse("f", raw)
			c := configured{scope: scope{env: dirs.Environ{"A=a"}}}
			for _, e := range c.add(table, d, "f", nil) {
				if _, err := json.Marshal(e.rule()); err != nil || e.fault == nil && len(e.Faults()) > 0 {
					t.Fatalf("%+v would run: %v", e, err)
				}
			}
			c.allNotes()
		}
	})
}
