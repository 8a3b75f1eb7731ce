//go:build linux

package agent_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/usher/usher/internal/test/kit/model"
)

const (
	codexFile   = ".codex/auth.json"
	codexConfig = ".codex/config.toml"
)

func codexLogin(access string) string {
	return fmt.Sprintf(`{"auth_mode":"chatgpt","last_refresh":%q,"tokens":{"id_token":%q,"access_token":%q,"refresh_token":"%srefresh","account_id":"account-1"}}`,
		time.Now().UTC().Format(time.RFC3339), chatGPTToken("id"), access, realPrefix)
}

// serveChatGPT has ChatGPT send the account to this origin.
func serveChatGPT(origin string) func(*trial) {
	return func(r *trial) {
		r.answer("GET chatgpt.com/backend-api/wham/config/bundle", `{}`)
		r.answer("GET chatgpt.com/backend-api/wham/accounts/check",
			`{"accounts":[{"id":"account-1","workspace_backend_origin":"`+origin+`","account_routing_override":"us"}]}`)
	}
}

func TestCodexSendsWhatItSendsAlone(t *testing.T) {
	access := chatGPTToken("access")
	traffic := agentTraffic{
		leftOut: []string{
			// Analytics, plugins and apps.
			`ab.chatgpt.com/.*`, `.*chatgpt.com/backend-api/(codex/analytics-events|ps|plugins)/.*`, `(api.)?github.com/.*plugins.*`,
		},
		untimed: []string{`chatgpt.com/backend-api/wham/settings/user`},
	}
	compare(t, "codex", traffic, []comparison{{
		name:  "a login that searches and draws, beside variables for another tool",
		env:   []string{"OPENAI_BASE_URL=https://other.example/v1", "OPENAI_API_KEY=" + realPrefix + "other"},
		files: map[string]string{codexFile: codexLogin(access)}, serve: serveChatGPT("https://chatgpt.com"),
		steps: []model.Step{
			model.Tool("web__run", `{"search_query":[{"q":"usher"}]}`),
			model.Tool("imagegen", `{"prompt":"a door"}`),
		},
		want: []string{
			"GET chatgpt.com/backend-api/codex/responses Authorization: Bearer " + access, "GET chatgpt.com/backend-api/codex/models",
			"POST chatgpt.com/backend-api/codex/alpha/search", "POST chatgpt.com/backend-api/codex/images/generations",
		},
		check: func(r *trial) {
			r.want("the account", r.arrival("/responses").Header.Get("ChatGPT-Account-Id"), "account-1")
		},
	}, {
		name:  "a revoked token of an account in another region",
		files: map[string]string{codexFile: codexLogin(access + "-revoked")}, serve: serveChatGPT("https://gov.chatgpt.com"),
		want: []string{"GET gov.chatgpt.com/backend-api/codex/responses Authorization: Bearer " + newAccess},
		check: func(r *trial) {
			r.want("the refresh", r.arrival("/oauth/token").Body, realPrefix+"refresh")
			r.want("the login outside", r.Read(r.Home, codexFile), newAccess, realPrefix+"new-refresh", "account-1")
		},
	}, {
		name: "a stored key", env: []string{"OPENAI_BASE_URL=https://other.example/v1"},
		files: map[string]string{codexFile: `{"OPENAI_API_KEY":"sk-` + realPrefix + `stored"}`},
		want:  []string{"GET api.openai.com/v1/responses Authorization: Bearer sk-" + realPrefix + "stored"},
	}, {
		name: "a key in a variable, and a base URL in a flag", env: []string{"CODEX_API_KEY=" + realPrefix + "key"},
		args: []string{"codex", "exec", "--skip-git-repo-check", "-c", "openai_base_url=https://gateway.example/v1", "go on"},
		want: []string{"GET gateway.example/v1/responses Authorization: Bearer " + realPrefix + "key"},
	}, {
		name: "a flag chooses an administrator's provider, with auth.command",
		files: map[string]string{
			codexFile: `{"OPENAI_API_KEY":"sk-` + realPrefix + `stored"}`, "vault": realPrefix + "printed",
			"/etc/codex/requirements.toml": `allowed_sandbox_modes = ["read-only", "danger-full-access"]`,
			"/etc/codex/config.toml": `[model_providers.other]
				name = "Other"
				base_url = "https://gateway.example/v1"
				auth = {command = "sh", args = ["-c", "cat ~/vault"]}`,
		},
		args: []string{"codex", "exec", "--skip-git-repo-check", "-c", "model_provider=other", "go on"},
		want: []string{"POST gateway.example/v1/responses Authorization: Bearer " + realPrefix + "printed"},
	}, {
		name: "a profile's provider that takes only headers", env: []string{"TEAM_KEY=" + realPrefix + "header"},
		files: map[string]string{".codex/work.config.toml": `model_provider = "team"
			[model_providers.team]
			name = "Team"
			base_url = "https://gateway.example/v1"
			env_http_headers = {Api-Key = "TEAM_KEY"}
			http_headers = {X-Team = "` + realPrefix + `team"}`},
		args:  []string{"codex", "exec", "--skip-git-repo-check", "--profile", "work", "go on"},
		want:  []string{"POST gateway.example/v1/responses Api-Key: " + realPrefix + "header"},
		check: func(r *trial) { r.want("the header", r.arrival("/responses").Header.Get("X-Team"), realPrefix+"team") },
	}})
}
