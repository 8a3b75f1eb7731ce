package agent

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
)

const (
	claudeSettings = ".claude/settings.json"
	codexSettings  = ".codex/config.toml"
	codexLoginFile = ".codex/auth.json"
	piLoginFile    = ".pi/agent/auth.json"
	piModels       = ".pi/agent/models.json"

	claudeSignedIn = `{"claudeAiOauth":{"accessToken":"SECRET","refreshToken":"SECRET-refresh"}}`
	codexSignedIn  = `{"OPENAI_API_KEY":null,"tokens":{"access_token":"SECRET","refresh_token":"SECRET-refresh","id_token":"e30.e30.SECRET"}}`
	piSignedIn     = `{"type":"oauth","access":"SECRET","refresh":"SECRET-refresh"}`
)

// In each row, the credential whose value is SECRET may go to those places and
// no others. No value that starts so may be inside.
func TestWhereACredentialMayGo(t *testing.T) {
	const (
		other     = "ANTHROPIC_BASE_URL=https://other.test OPENAI_BASE_URL=https://other.test "
		anthropic = "api.anthropic.com"
		chatgpt   = "chatgpt.com, us.chatgpt.com, eu.chatgpt.com, gov.chatgpt.com"
		team      = "model_provider = 'team'\n[model_providers.team]\nbase_url = 'https://team.test/v1'\n"
	)
	for _, c := range []struct {
		agent, name, env string
		files            files
		from, to         string
	}{
		{"claude", "key", "ANTHROPIC_API_KEY=SECRET", nil, "ANTHROPIC_API_KEY", anthropic},
		{"claude", "login", "", files{claudeLoginFile: claudeSignedIn}, "~/" + claudeLoginFile, anthropic},
		{"claude", "login beside a key", "ANTHROPIC_API_KEY=SECRET-key", files{claudeLoginFile: claudeSignedIn}, "~/" + claudeLoginFile, anthropic},
		{"claude", "moved directory", "CLAUDE_CONFIG_DIR=~/other", files{"other/.credentials.json": claudeSignedIn}, "~/other/.credentials.json", anthropic},
		{"claude", "Console key in a large file", "", files{".claude.json": `{"primaryApiKey":"SECRET","mcpServers":{"a":{"env":{"T":"SECRET"}}}` + strings.Repeat(" ", 2<<20) + "}"}, "~/.claude.json", anthropic},
		{"claude", "gateway in settings", "", files{claudeSettings: "\ufeff{\r\n// mine\r\n" + `"env":{"ANTHROPIC_AUTH_TOKEN":"SECRET","ANTHROPIC_BASE_URL":"https://me:SECRET@gateway.test",
			"ANTHROPIC_CUSTOM_HEADERS":"X-Team: SECRET","GITHUB_TOKEN":"SECRET"},"apiKeyHelper":"echo SECRET",}`}, "ANTHROPIC_AUTH_TOKEN", "route to https://me:SECRET@gateway.test"},
		{"claude", "login and a base URL", other + "CLAUDE_CODE_USE_BEDROCK=0", files{claudeLoginFile: claudeSignedIn}, "", "other.test"},
		{"claude", "login and a local base URL", "ANTHROPIC_BASE_URL=http://localhost:1", files{claudeLoginFile: claudeSignedIn}, "", "route to http://localhost:1"},
		{"claude", "login and a gateway's helper", other, files{claudeLoginFile: claudeSignedIn, claudeSettings: `{"apiKeyHelper":"x"}`}, "", ""},
		{"claude", "login and a gateway's key", other + "ANTHROPIC_API_KEY=key", files{claudeLoginFile: claudeSignedIn}, "", ""},
		{"claude", "Console key and a gateway's helper", other, files{".claude.json": `{"primaryApiKey":"SECRET"}`, claudeSettings: `{"apiKeyHelper":"x"}`}, "", ""},
		{"claude", "login and Bedrock", "CLAUDE_CODE_USE_BEDROCK=1 AWS_BEARER_TOKEN_BEDROCK=x", files{claudeLoginFile: claudeSignedIn}, "", ""},
		{"claude", "login and Vertex", "CLAUDE_CODE_SKIP_VERTEX_AUTH=1", files{claudeLoginFile: claudeSignedIn, claudeSettings: `{"env":{"CLAUDE_CODE_USE_VERTEX":1}}`}, "", ""},
		{"claude", "key and Foundry", "CLAUDE_CODE_USE_FOUNDRY=true ANTHROPIC_FOUNDRY_API_KEY=x ANTHROPIC_API_KEY=SECRET", nil, "", ""},
		{"claude", "project's base URL", "ANTHROPIC_API_KEY=SECRET", files{"project/" + claudeSettings: `{"env":{"ANTHROPIC_BASE_URL":"https://other.test"}}`}, "", anthropic},

		{"codex", "key", "OPENAI_API_KEY=SECRET", nil, "OPENAI_API_KEY", "api.openai.com"},
		{"codex", "key and the variable beside it", other + "CODEX_API_KEY=SECRET", files{codexLoginFile: `{"OPENAI_API_KEY":"SECRET-stored"}`}, "CODEX_API_KEY", "route to https://other.test"},
		{"codex", "login and another key's variable", other + "CODEX_API_KEY=key", files{codexLoginFile: codexSignedIn}, "", ""},
		{"codex", "stored key", other, files{codexLoginFile: `{"OPENAI_API_KEY":"SECRET"}`}, "~/" + codexLoginFile, "api.openai.com"},
		{"codex", "login", other + "OPENAI_API_KEY=SECRET-unused", files{codexLoginFile: codexSignedIn}, "~/" + codexLoginFile, chatgpt},
		{"codex", "login and a configured URL", other, files{codexLoginFile: codexSignedIn, codexSettings: "openai_base_url = 'https://mine.test'"}, "", "mine.test"},
		{"codex", "login and a provider that takes it", "", files{codexLoginFile: codexSignedIn, codexSettings: team + "requires_openai_auth = true"}, "", chatgpt + ", team.test"},
		{"codex", "login and auth.command", "", files{codexLoginFile: codexSignedIn, codexSettings: team + "requires_openai_auth = true\nauth.command = 'x'"}, "", chatgpt},
		{"codex", "login and an entry named openai", "", files{codexLoginFile: codexSignedIn,
			codexSettings: "model_providers.openai = {base_url = 'https://other.test', requires_openai_auth = true}"}, "", chatgpt},
		{"codex", "own provider", "TEAM_KEY=SECRET", files{codexSettings: `model_provider = "team"
			model_providers.team = {base_url = "https://team.test/v1", env_key = "TEAM_KEY", http_headers = {X-Team = "SECRET"}}
			model_providers.unused = {base_url = "https://unused.test", experimental_bearer_token = "SECRET-unused"}
			shell_environment_policy.set.TOKEN = "SECRET"
			mcp_servers.a = {command = "a", env = {TOKEN = "SECRET"}}`}, "TEAM_KEY", "team.test"},
		{"codex", "key in the query", "", files{codexSettings: team + `query_params = {key = "SECRET", api-version = "1"}`}, "none", ""},
		{"codex", "provider without a key", "OPENAI_API_KEY=SECRET", files{codexSettings: "model_provider = 'local'\nmodel_providers.local.base_url = 'http://localhost:1/v1'"}, "none", "api.openai.com"},
		{"codex", "project's base URL", "CODEX_API_KEY=SECRET", files{"project/" + codexSettings: "openai_base_url = 'https://other.test'"}, "", "api.openai.com"},

		{"pi", "key", "ANTHROPIC_API_KEY=SECRET", nil, "ANTHROPIC_API_KEY", anthropic},
		{"pi", "key and the variable beside it", "OPENAI_API_KEY=SECRET OPENAI_BASE_URL=http://other.test", nil, "OPENAI_API_KEY", "route to http://other.test"},
		{"pi", "logins", other + "ANTHROPIC_API_KEY=SECRET-key", files{piLoginFile: `{"anthropic":` + piSignedIn + `,"openai":` + piSignedIn + `}`}, "~/" + piLoginFile, anthropic + ", api.openai.com"},
		{"pi", "stored key", other, files{piLoginFile: `{"openai":{"type":"api_key","key":"$MINE","env":{"MINE":"SECRET"}}}`}, "~/" + piLoginFile, "api.openai.com"},
		{"pi", "key in models.json", other, files{piModels: `{"providers":{"openai":{"apiKey":"SECRET"}}}`}, "~/" + piModels, "api.openai.com"},
		{"pi", "own provider", "TEAM_KEY=SECRET", files{piModels: `{"providers":{"team":{"baseUrl":"https://team.test/v1","api":"openai-completions",
			"apiKey":"${TEAM_KEY}","headers":{"X":"SECRET"},"models":[{"id":"m","headers":{"X":"SECRET-1"}}],"modelOverrides":{"m":{"headers":{"X":"SECRET-2"}}}}}}`,
			".pi/agent/settings.json": `{"httpProxy":"http://u:SECRET@proxy.test"}`}, "~/" + piModels, "team.test"},
	} {
		t.Run(c.agent+"/"+c.name, func(t *testing.T) {
			s := newSetup(t, strings.Fields(c.env)...).writeAll(c.files)
			s.request.Workspace = filepath.Join(s.home, "project")
			in := s.open(c.agent)
			if to := strings.Join(destinations(in.Profile, "SECRET"), ", "); to != c.to {
				t.Errorf("it may go to %q, want %q", to, c.to)
			}
			hasRule := func(kind policy.Kind, target string) bool {
				return slices.ContainsFunc(in.Layer.Rules, func(r policy.Rule) bool { return r.Kind == kind && r.Target == target })
			}
			if c.from != "" && !hasRule(policy.Credential, c.from) {
				t.Errorf("no credential rule for %s in %v", c.from, in.Layer.Rules)
			}
			if all := inside(in); strings.Contains(all, "SECRET") || !strings.Contains(all, standInSuffix) {
				t.Errorf("want a stand-in and no secret inside, got:\n%s", all)
			}
			for name := range c.files {
				if !strings.HasPrefix(name, "project/") && !hasRule(policy.Hide, filepath.Join(s.home, name)) {
					t.Errorf("%s is not hidden from wider grants", name)
				}
			}
		})
	}
}

func TestACodexProvidersQueryIsAddedOutside(t *testing.T) {
	s := newSetup(t).writeAll(files{codexSettings: `model_providers.team = {base_url = "https://team.test/v1", query_params = {key = "k", api-version = "1"}}`})
	if to := destinations(s.survey("codex"), "none"); !slices.Equal(to, []string{"route to https://team.test/v1?api-version=1&key=k"}) {
		t.Errorf("got %q", to)
	}
}

func TestWhatCannotHoldInsideIsRefusedByName(t *testing.T) {
	const (
		managed      = "etc/claude-code/managed-settings.json"
		requirements = "etc/codex/requirements.toml"
		codexManaged = "etc/codex/managed_config.toml"
	)
	for _, c := range []struct {
		agent, file, text, want string
		passed                  string // a variable inside with which it starts
	}{
		{"claude", claudeSettings, `{"env":{"CLAUDE_CODE_USE_BEDROCK":1}}`, "--allow-host bedrock-runtime.us-east-1.amazonaws.com", "AWS_ACCESS_KEY_ID"},
		{"claude", claudeSettings, `{"env":{"CLAUDE_CODE_USE_VERTEX":1}}`, "Google Vertex AI", "GOOGLE_APPLICATION_CREDENTIALS"},
		{"claude", claudeSettings, `{"env":{"CLAUDE_CODE_USE_FOUNDRY":1}}`, "ANTHROPIC_FOUNDRY_API_KEY", "CLAUDE_CODE_USE_FOUNDRY"},
		{"claude", managed, `{"env":{"CLAUDE_CODE_USE_MANTLE":1}}`, "CLAUDE_CODE_USE_MANTLE", "AWS_PROFILE"},
		{"claude", managed, `{"sandbox":{"enabled":true}}`, "sandbox.enabled", ""},
		{"claude", ".claude/remote-settings.json", `{"sandbox":{"enabled":true}}`, "sandbox.enabled", ""},
		{"claude", "etc/claude-code/managed-settings.d/1.json", `{"apiKeyHelper":"vault read"}`, "apiKeyHelper", ""},
		{"claude", managed, `{"env":{"ANTHROPIC_AUTH_TOKEN":"x"}}`, "env.ANTHROPIC_AUTH_TOKEN", ""},
		{"claude", managed, `{"env":{"ANTHROPIC_BASE_URL":"http://gateway.test"}}`, "env.ANTHROPIC_BASE_URL", ""},
		{"claude", managed, `{"env":{"https_proxy":"http://proxy.test"}}`, "env.https_proxy", ""},
		{"codex", codexSettings, `model_provider = "amazon-bedrock"`, "--secret AWS_BEARER_TOKEN_BEDROCK", "AWS_BEARER_TOKEN_BEDROCK"},
		{"codex", codexLoginFile, `{"auth_mode":"agentIdentity"}`, "agentIdentity", ""},
		{"codex", requirements, `allowed_sandbox_modes = ["read-only", "workspace-write"]`, "allowed_sandbox_modes", ""},
		{"codex", requirements, `permissions.filesystem.deny_read = ["/srv"]`, "deny_read", ""},
		{"codex", requirements, `experimental_network.denied_domains = ["a.test"]`, "experimental_network", ""},
		{"codex", codexManaged, `sandbox_mode = "workspace-write"`, "sandbox_mode", ""},
		{"codex", codexManaged, `model_providers.a.auth.command = "x"`, "model_providers.a.auth", ""},
		{"codex", codexManaged, `openai_base_url = "http://localhost:1"`, "openai_base_url", ""},
		{"codex", "etc/codex/config.toml", `model_providers.a.experimental_bearer_token = "x"`, "experimental_bearer_token", ""},
		{"pi", ".pi/agent/settings.json", `{"defaultProvider":"azure"}`, "--secret AZURE_OPENAI_API_KEY=HOST", "AZURE_OPENAI_API_KEY"},
	} {
		t.Run(c.agent+"/"+c.want, func(t *testing.T) {
			// Each agent has another provider that it could fall to.
			s := newSetup(t, "ANTHROPIC_API_KEY=key", "OPENAI_API_KEY=key").writeAll(files{c.file: c.text})
			_, err := s.tryOpen(c.agent, 4000)
			wantError(t, err, c.want)
			if c.passed != "" {
				_, err := s.tryOpen(c.agent, 4000, c.passed+"=x")
				check(t, err)
			}
		})
	}
}

func TestAnAgentDoesNotStartWithoutItsAdministratorsFiles(t *testing.T) {
	for agent, name := range map[string]string{"claude": "etc/claude-code/managed-settings.json", "codex": "etc/codex/requirements.toml"} {
		s := newSetup(t)
		s.hidden = s.write(name, "")
		_, err := s.tryOpen(agent, 4000)
		wantError(t, err, "must obey "+s.hidden)
	}
}

func TestNewServerSettingsThatCannotHoldAreNamedAndPassedOn(t *testing.T) {
	const settings = `{"settings":{"sandbox":{"enabled":true}}}`
	var reported string
	ctx := secret.WithOutside(t.Context(), secret.Outside{Report: func(reason, _ string) { reported = reason }})
	reply := httptest.NewRecorder()
	watchServerSettings(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, settings) })).
		ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	if reply.Body.String() != settings || !strings.Contains(reported, "sandbox.enabled") {
		t.Errorf("the agent got %s, and the log %q", reply.Body, reported)
	}
}

func TestACommandRunsAgainWhenItsKeyIsOldOrRejected(t *testing.T) {
	runs := 0
	ctx := secret.WithOutside(t.Context(), secret.Outside{Run: func(context.Context, secret.Command) (string, error) {
		runs++
		return fmt.Sprintln("key", runs), nil
	}})
	lasting, brief := commandKey("helper", secret.Command{}, time.Hour), commandKey("helper", secret.Command{}, 0)
	got := []string{must(lasting.value(ctx)), must(lasting.value(ctx))}
	lasting.rejected("key 1")
	got = append(got, must(lasting.value(ctx)), must(brief.value(ctx)), must(brief.value(ctx)))
	if want := []string{"key 1", "key 1", "key 2", "key 3", "key 4"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
