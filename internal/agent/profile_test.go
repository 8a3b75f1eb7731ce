package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy"
)

type files map[string]string

func TestCredentialsAreFoundAndStayOutside(t *testing.T) {
	const claudeLogin = `{"claudeAiOauth":{"accessToken":"SECRET-login","refreshToken":"SECRET-refresh"}}`
	const codexLogin = `{"OPENAI_API_KEY":null,"tokens":{"access_token":"SECRET-login","refresh_token":"SECRET-refresh","account_id":"SECRET-account"}}`
	const piLogin = `{"type":"oauth","access":"SECRET-login","refresh":"SECRET-refresh","accountId":"account"}`
	for _, c := range []struct {
		name, agent         string
		env                 []string
		files               files
		from, upstream, key string
	}{
		{"key", "claude", []string{"ANTHROPIC_API_KEY=SECRET"}, nil, "ANTHROPIC_API_KEY", anthropicURL, "SECRET"},
		{"login", "claude", nil, files{".claude/.credentials.json": claudeLogin}, "~/.claude/.credentials.json", anthropicURL, "SECRET-login"},
		{"key before login", "claude", []string{"ANTHROPIC_API_KEY=SECRET"}, files{".claude/.credentials.json": claudeLogin}, "ANTHROPIC_API_KEY", anthropicURL, "SECRET"},
		{"moved directory", "claude", []string{"CLAUDE_CONFIG_DIR=~/other"}, files{"other/.credentials.json": claudeLogin}, "~/other/.credentials.json", anthropicURL, "SECRET-login"},
		{"console key", "claude", nil, files{".claude.json": `{"primaryApiKey":"SECRET","mcpServers":{"a":{"env":{"T":"SECRET"}}}}`}, "~/.claude.json", anthropicURL, "SECRET"},
		{"gateway in settings", "claude", nil, files{".claude/settings.json": "\ufeff{\r\n// mine\r\n" + `"env":{"ANTHROPIC_AUTH_TOKEN":"SECRET","ANTHROPIC_BASE_URL":"https://gateway.test/SECRET",
			"ANTHROPIC_CUSTOM_HEADERS":"X-Team: SECRET","GITHUB_TOKEN":"SECRET"},"apiKeyHelper":"echo SECRET",}`}, "ANTHROPIC_AUTH_TOKEN", "https://gateway.test/SECRET", "SECRET"},
		{"key", "codex", []string{"OPENAI_API_KEY=SECRET"}, nil, "OPENAI_API_KEY", openaiURL, "SECRET"},
		{"stored key", "codex", nil, files{".codex/auth.json": `{"OPENAI_API_KEY":"SECRET"}`}, "~/.codex/auth.json", openaiURL, "SECRET"},
		{"login before an unused key", "codex", []string{"OPENAI_API_KEY=SECRET"}, files{".codex/auth.json": codexLogin}, "~/.codex/auth.json", chatgptURL, "SECRET-login"},
		{"own provider", "codex", []string{"TEAM_KEY=SECRET"}, files{".codex/config.toml": `model_provider = "team"
			model_providers.team = {base_url = "https://team.test/v1", env_key = "TEAM_KEY", http_headers = {X-Team = "SECRET"}}
			model_providers.unused = {base_url = "https://unused.test", experimental_bearer_token = "SECRET"}
			shell_environment_policy.set.TOKEN = "SECRET"
			mcp_servers.a = {command = "a", env = {TOKEN = "SECRET"}}`}, "TEAM_KEY", "https://team.test/v1", "SECRET"},
		{"key in the query", "codex", nil, files{".codex/config.toml": `model_provider = "team"
			model_providers.team = {base_url = "https://team.test/v1", query_params = {key = "SECRET", api-version = "1"}}`},
			"none", "https://team.test/v1?api-version=1&key=SECRET", "none"},
		{"provider without a key", "codex", []string{"OPENAI_API_KEY=SECRET"}, files{".codex/config.toml": `model_provider = "local"
			model_providers.local.base_url = "http://localhost:1/v1"`}, "none", "http://localhost:1/v1", "none"},
		{"key", "pi", []string{"ANTHROPIC_API_KEY=SECRET"}, nil, "ANTHROPIC_API_KEY", anthropicURL, "SECRET"},
		{"login before key", "pi", []string{"ANTHROPIC_API_KEY=SECRET"}, files{".pi/agent/auth.json": `{"anthropic":` + piLogin + `}`}, "~/.pi/agent/auth.json", anthropicURL, "SECRET-login"},
		{"own provider", "pi", []string{"TEAM_KEY=SECRET"}, files{".pi/agent/models.json": `{"providers":{"team":{"baseUrl":"https://team.test/v1","api":"openai-completions",
			"apiKey":"${TEAM_KEY}","headers":{"X":"SECRET"},"models":[{"id":"m","headers":{"X":"SECRET"}}],"modelOverrides":{"m":{"headers":{"X":"SECRET"}}}}}}`,
			".pi/agent/settings.json": `{"httpProxy":"http://u:SECRET@proxy.test"}`}, "~/.pi/agent/models.json", "https://team.test/v1", "SECRET"},
	} {
		t.Run(c.agent+"/"+c.name, func(t *testing.T) {
			s := newSetup(t, c.env...)
			for name, text := range c.files {
				s.write(name, text)
			}
			in := s.open(c.agent)
			if len(in.endpoints) != 1 {
				t.Fatalf("%d endpoints, want 1", len(in.endpoints))
			}
			e := in.endpoints[0]
			if key := must(e.Key(t.Context())); key != c.key || e.Upstream != c.upstream {
				t.Errorf("%q goes to %s, want %q to %s", key, e.Upstream, c.key, c.upstream)
			}
			if !slices.ContainsFunc(in.Layer.Rules, func(r policy.Rule) bool { return r.Kind == policy.Credential && r.Target == c.from }) {
				t.Errorf("no credential rule for %s in %v", c.from, in.Layer.Rules)
			}
			if all := inside(in); strings.Contains(all, "SECRET") || !strings.Contains(all, e.StandIn) {
				t.Errorf("want the stand-in and no secret inside, got:\n%s", all)
			}
			for name := range c.files {
				if !slices.ContainsFunc(in.Layer.Rules, func(r policy.Rule) bool { return r.Kind == policy.Hide && r.Target == filepath.Join(s.home, name) }) {
					t.Errorf("%s is not hidden from wider grants", name)
				}
			}
		})
	}
}

func TestWhatCannotBeCarriedIsNamed(t *testing.T) {
	for _, c := range []struct{ agent, file, text, want string }{
		{"claude", "x", "", "claude setup-token"},
		{"codex", "x", "", "codex login"},
		{"pi", "x", "", "/login"},
		{"claude", ".claude/settings.json", `{"apiKeyHelper":"vault read"}`, "apiKeyHelper is not run"},
		{"claude", ".claude/settings.json", `{"env":{"CLAUDE_CODE_USE_BEDROCK":1}}`, "cloud platform"},
		{"claude", ".claude/settings.json", `{"env":{"GITHUB_TOKEN":"x"}}`, "stay outside: GITHUB_TOKEN"},
		{"codex", ".codex/config.toml", `sandbox_mode = "read-only"`, "use --read-only"},
		{"codex", ".codex/config.toml", `model_provider = "ollama"`, `"ollama" is not routed`},
		{"pi", ".pi/agent/settings.json", `{"defaultProvider":"groq"}`, `"groq" has no credential`},
		{"pi", ".pi/agent/auth.json", `{"openai":{"type":"api_key","key":"!pass show"}}`, "is not run"},
	} {
		s := newSetup(t)
		s.write(c.file, c.text)
		if notes := fmt.Sprint(s.survey(c.agent).Layer.Notes); !strings.Contains(notes, c.want) {
			t.Errorf("%s with %s: notes %s lack %q", c.agent, c.text, notes, c.want)
		}
	}
}

func TestABrokenFileStopsTheSurveyWithItsPosition(t *testing.T) {
	for agent, name := range map[string]string{"claude": ".claude/settings.json", "codex": ".codex/config.toml", "pi": ".pi/agent/models.json"} {
		s := newSetup(t)
		path := s.write(name, "\n{oops")
		_, err := must(Lookup(agent)).Survey(s.request)
		wantError(t, err, path+":2:")
	}
}

func TestSurveyChangesNothing(t *testing.T) {
	s := newSetup(t)
	for _, name := range Names() {
		s.survey(name)
	}
	if left := must(os.ReadDir(s.home)); len(left) > 0 {
		t.Errorf("the survey made %v", left)
	}
}

func TestASeatGetsOnlyTheChoiceOfModel(t *testing.T) {
	s := newSetup(t)
	s.request.Seat = true
	s.write(".claude/settings.json", `{"model":"chosen","hooks":{"Stop":"PERSONAL"}}`)
	s.write(".codex/config.toml", "model = 'chosen'\ndeveloper_instructions = 'PERSONAL'")
	s.write(".pi/agent/settings.json", `{"defaultModel":"chosen","packages":["PERSONAL"]}`)
	for agent, dir := range map[string]string{"claude": ".claude", "codex": ".codex", "pi": ".pi/agent"} {
		s.write(dir+"/PERSONAL.md", "")
		s.write(dir+"/skills/PERSONAL/SKILL.md", "")
		if all := inside(s.open(agent)); strings.Contains(all, "PERSONAL") || !strings.Contains(all, "chosen") {
			t.Errorf("%s got:\n%s", agent, all)
		}
	}
}

func TestClaudeKeepsAPermissionModeThatTheUserChose(t *testing.T) {
	s := newSetup(t)
	s.write(".claude/settings.json", `{"permissions":{"defaultMode":"plan"}}`)
	if all := inside(s.open("claude")); strings.Contains(all, "bypassPermissions") || !strings.Contains(all, `"plan"`) {
		t.Errorf("got:\n%s", all)
	}
}

func TestCodexProfilesAreRoutedToo(t *testing.T) {
	s := newSetup(t, "OPENAI_API_KEY=SECRET-1")
	s.write(".codex/config.toml", `model_providers.team = {base_url = "https://team.test", experimental_bearer_token = "SECRET-2"}`)
	s.write(".codex/work.config.toml", "model_provider = 'team'\nsandbox_mode = 'workspace-write'")
	in := s.open("codex")
	profile := string(must(os.ReadFile(filepath.Join(in.dir, "work.config.toml"))))
	if len(in.endpoints) != 2 || strings.TrimSpace(profile) != "model_provider = 'usher-team'" || strings.Contains(inside(in), "SECRET") {
		t.Errorf("%d endpoints, and inside:\n%s", len(in.endpoints), inside(in))
	}
}

func TestCodexSandboxFlags(t *testing.T) {
	in := newSetup(t).open("codex")
	for given, want := range map[string]string{
		"exec -s workspace-write hi":       "exec -s danger-full-access hi",
		"--sandbox=workspace-write":        "--sandbox=danger-full-access",
		"exec -- --sandbox=read-only":      "exec -- --sandbox=read-only",
		"resume --last workspace-write -s": "resume --last workspace-write -s",
	} {
		argv := must(in.Command(append([]string{"/bin/codex"}, strings.Fields(given)...), nil))
		if got := strings.Join(argv[3:], " "); got != want {
			t.Errorf("%s became %s", given, got)
		}
	}
	_, err := in.Command([]string{"codex", "--sandbox", "read-only"}, nil)
	wantError(t, err, "usher run --read-only")
	if argv := must(in.Command([]string{"./wrapper", "-s", "read-only"}, nil)); len(argv) != 3 {
		t.Errorf("another program's arguments became %q", argv)
	}
}

func TestADeclaredProvider(t *testing.T) {
	s := newSetup(t, "ANTHROPIC_API_KEY=SECRET-other")
	s.request.Provider = &Provider{ID: "team", BaseURL: "https://team.test/v1", KeyFile: s.write("key", "SECRET\n"), Model: "m"}
	in := s.open("pi")
	if len(in.endpoints) != 1 || must(in.endpoints[0].Key(t.Context())) != "SECRET" || strings.Contains(inside(in), "SECRET") {
		t.Errorf("%d endpoints, and inside:\n%s", len(in.endpoints), inside(in))
	}
	wantError(t, must(Lookup("claude")).CheckProvider(s.request.Provider), "choose the pi adapter")
	s.write("key", "\n")
	_, err := in.Adapter.Survey(s.request)
	wantError(t, err, "is empty")
}
