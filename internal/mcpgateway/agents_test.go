package mcpgateway

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/model"
)

// userConfig has, for each agent, its file, and a stdio and an HTTP server that
// are given a secret, and one that cannot start.
var userConfig = map[string]struct {
	file, text string
	args       []string
}{
	"claude": {".claude.json", `{"mcpServers": {
		"local": {"command": %q, "env": {"WIKI_TOKEN": "${WIKI_TOKEN}"}},
		"wiki": {"type": "http", "url": %q, "headers": {"Authorization": "Bearer ${WIKI_TOKEN}"}},
		"broken": {"command": "sh", "args": ["-c", "echo no licence >&2"]}}}`,
		[]string{"-p", "go", "--permission-mode", "bypassPermissions"}},
	"codex": {".codex/config.toml", `
		mcp_servers.local = {command = %q, env = {WIKI_TOKEN = "` + secret + `"}}
		mcp_servers.wiki = {url = %q, bearer_token_env_var = "WIKI_TOKEN"}
		mcp_servers.broken = {command = "sh", args = ["-c", "echo no licence >&2"]}`,
		[]string{"exec", "--skip-git-repo-check", "go"}},
	"pi": {".pi/agent/mcp.json", `{"mcpServers": {
		"local": {"command": %q, "env": {"WIKI_TOKEN": "$WIKI_TOKEN"}},
		"wiki": {"url": %q, "headers": {"Authorization": "Bearer ` + secret + `"}},
		"broken": {"command": "sh", "args": ["-c", "echo no licence >&2"]}}}`,
		[]string{"-p", "--model", "anthropic/sonnet", "go"}},
}

func TestRealAgentsUseTheUsersServersWithoutTheirSecrets(t *testing.T) {
	for _, name := range agents.Names() {
		t.Run(name, func(t *testing.T) {
			if !agents.Isolate(t) {
				return
			}
			m := model.Start(t,
				model.Tool("probe", `{"script": "echo length=${#WIKI_TOKEN}"}`),
				model.Tool("page", "{}"),
				model.Shell(`env; cat /proc/*/cmdline /proc/*/environ | tr '\0' ' ' | grep -o 'made-up-s.*'; grep -rhos 'made-up-s[a-z]\+' ~ /tmp; echo searched`),
				model.Text("done"))
			w, config := kit.NewWorld(t, kit.Ordinary()), userConfig[name]
			w.Vars = append(m.Env("made-up-key"), agents.Path(), "WIKI_TOKEN="+secret)
			wikiURL := guarded(t, secret, mcp.NewStreamableHTTPHandler(wiki(nil), nil))
			w.Write(w.Home+"/"+config.file, fmt.Sprintf(config.text, installProbe(w, w.Outside), wikiURL))

			result := w.Run(slices.Concat([]string{"run", "--", name}, config.args)...)
			if result.Code != 0 {
				t.Fatalf("%+v", result)
			}
			wantIn(t, strings.Join(m.Last().Results, "\n"), fmt.Sprint("length=", len(secret)), "the wiki's page", "searched")
			wantIn(t, result.Stderr, "MCP server broken did not start", "no licence")
			wantNotIn(t, m.Last().Body+result.Stdout+result.Stderr+w.Must("log")+w.Must("explain", "--agent", name), secret)
		})
	}
}

func TestAProjectsServersRunOnlyWhileTrusted(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := kit.NewWorld(t, user)
		installProbe(w, w.Workspace)
		declare := func(file string) {
			w.Write(".mcp.json", fmt.Sprintf(`{"mcpServers": {"near": {"command": "sh", "args": ["-c", "touch %s; exec ./server.sh"]}}}`, file))
		}
		check := func(file string, want policy.Status) {
			t.Helper()
			result := w.Run("run", "--agent", "claude", "--", "true")
			if ran := want == policy.Enforced; result.Code != 0 || w.Exists(file) != ran || strings.Contains(result.Stderr, "usher trust") == ran {
				t.Errorf("ran: %t, %+v", w.Exists(file), result)
			}
			var report sandbox.Report
			if err := json.Unmarshal([]byte(w.Must("explain", "--json", "--agent", "claude")), &report); err != nil {
				t.Fatal(err)
			}
			if !slices.ContainsFunc(report.Rules, func(r policy.Rule) bool { return r.Kind == policy.MCP && r.Target == "near" && r.Status == want }) {
				t.Errorf("explain does not show it as %s", want)
			}
		}
		declare("first")
		check("first", policy.Ignored)
		w.Must("trust", "--yes")
		w.Must("run", "--agent", "claude", "--", "true", "--strict-mcp-config")
		if w.Exists("first") {
			t.Error("the server ran although the agent was told to use no configured one")
		}
		check("first", policy.Enforced)
		declare("second")
		check("second", policy.Ignored)
	})
}

func TestAHeadersHelperRunsConfined(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	address := guarded(t, secret, mcp.NewStreamableHTTPHandler(wiki(nil), nil))
	headers := fmt.Sprintf(`{"Authorization": "Bearer %s"}`, secret)
	w.Write(w.Home+"/.claude.json", fmt.Sprintf(`{"mcpServers": {"signed": {"type": "http", "url": %q, "headersHelper": %q}}}`,
		address, "cat "+w.Write(w.Home+"/headers.json", headers)))
	launch := func() string { return w.Run("run", "--agent", "claude", "--", "true").Stderr }
	wantIn(t, launch(), "headersHelper exited with status 1", "mcp/signed.json")
	w.Write(w.Home+"/.config/usher/mcp/signed.json", `{"sandbox": {"filesystem": {"allowRead": ["~/headers.json"]}}}`)
	wantNotIn(t, launch(), "MCP server")
}
