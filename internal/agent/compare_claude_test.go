//go:build linux

package agent_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit/model"
)

const (
	claudeAccess = "sk-ant-oat01-" + realPrefix + "access"
	claudeKey    = "sk-ant-api03-" + realPrefix + "key"
	claudeFile   = ".claude/.credentials.json"
	farFuture    = 4102444800000 // in Unix milliseconds

	toAnthropic = "POST api.anthropic.com/v1/messages "
	toGateway   = "POST gateway.example/llm/v1/messages "
	gatewayURL  = "https://gateway.example/llm"
)

func claudeLogin(access string, expires int64) string {
	return fmt.Sprintf(`{"claudeAiOauth":{"accessToken":%q,"refreshToken":"%srefresh","expiresAt":%d,"scopes":["user:inference","user:profile"],"subscriptionType":"team"},
		"mcpOAuth":{"wiki":{"accessToken":"%[2]swiki"}}}`, access, realPrefix, expires)
}

func claudeWasRefreshed(r *trial) {
	r.want("the refresh", r.arrival("/oauth/token").Body, realPrefix+"refresh", `"scope":"user:`)
	r.want("the login outside", r.Read(r.Home, claudeFile), newAccess, realPrefix+"new-refresh", realPrefix+"wiki")
}

// refuseModels answers a platform's model requests, whose wire format is its own.
func refuseModels(pattern string) func(*trial) {
	return func(r *trial) {
		r.internet.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			r.midTurn()
			http.Error(w, `{"message":"scripted"}`, http.StatusBadRequest)
		})
	}
}

func TestClaudeCodeSendsWhatItSendsAlone(t *testing.T) {
	signedIn := claudeLogin(claudeAccess, farFuture)
	traffic := agentTraffic{
		leftOut: []string{
			// Telemetry, feature flags, and lists that it can do without.
			`api.anthropic.com/api/(event_logging/.*|eval/.*|claude_code/organizations/metrics_enabled|directory/server-urls)`,
			`api.anthropic.com/api/(claude_cli/bootstrap|claude_code_penguin_mode)`, `downloads.claude.ai/.*`,
		},
		untimed: []string{`.*/api/hello`, `api.anthropic.com/api/(oauth/profile|claude_code/policy_limits)`},
	}
	compare(t, "claude", traffic, []comparison{{
		name: "a key", env: []string{"ANTHROPIC_API_KEY=" + claudeKey},
		want: []string{toAnthropic + "X-Api-Key: " + claudeKey},
	}, {
		name: "a Console key", files: map[string]string{".claude.json": `{"primaryApiKey":"` + claudeKey + `"}`},
		want: []string{toAnthropic + "X-Api-Key: " + claudeKey},
	}, {
		name: "a login whose organisation denies a command",
		files: map[string]string{
			claudeFile: signedIn, "/etc/claude-code/managed-settings.json": `{"forceLoginOrgUUID":"org-1"}`,
			".claude/settings.json": `{"permissions":{"defaultMode":"bypassPermissions"}}`,
		},
		serve: func(r *trial) {
			r.answer("GET api.anthropic.com/api/claude_code/settings", `{"uuid":"u","checksum":"c","settings":{"permissions":{"deny":["Bash(touch:*)"]}}}`)
			r.answer("POST api.anthropic.com/api/oauth/validate", `{"valid":true,"organization_uuid":"org-1","account_uuid":"user-1","scopes":["user:inference"]}`)
			r.answer("GET api.anthropic.com/api/oauth/profile", `{"account":{"uuid":"user-1","email":"me@example.test"},"organization":{"uuid":"org-1"}}`)
		},
		steps: []model.Step{model.Shell("touch denied"), model.Shell("echo > allowed")},
		want:  []string{toAnthropic + "Authorization: Bearer " + claudeAccess},
		check: func(r *trial) {
			r.want("the beta features", r.arrival("/messages").Header.Get("Anthropic-Beta"), "oauth-")
			if r.Exists("denied") || !r.Exists("allowed") {
				r.t.Errorf("the tools said %q", r.model.Last().Results)
			}
		},
	}, {
		name: "an expired login", files: map[string]string{claudeFile: claudeLogin(claudeAccess, 1)},
		want: []string{toAnthropic + "Authorization: Bearer " + newAccess}, check: claudeWasRefreshed,
	}, {
		name: "a revoked token", files: map[string]string{claudeFile: claudeLogin(claudeAccess+"-revoked", farFuture)},
		want: []string{toAnthropic + "Authorization: Bearer " + newAccess}, check: claudeWasRefreshed,
	}, {
		name: "a login beside a key that was declined", env: []string{"ANTHROPIC_API_KEY=" + claudeKey, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"},
		files: map[string]string{claudeFile: signedIn, ".claude.json": `{"hasCompletedOnboarding":true,"projects":{"$WORK":{"hasTrustDialogAccepted":true}},
			"customApiKeyResponses":{"rejected":["` + claudeKey[len(claudeKey)-20:] + `"]}}`},
		args: []string{"claude", "go on"}, onTerminal: true,
		want: []string{toAnthropic + "Authorization: Bearer " + claudeAccess},
	}, {
		name: "a login through a gateway", env: []string{"ANTHROPIC_BASE_URL=" + gatewayURL, "ANTHROPIC_CUSTOM_HEADERS=X-Team: " + realPrefix + "team"},
		files: map[string]string{claudeFile: signedIn},
		want:  []string{toGateway + "Authorization: Bearer " + claudeAccess},
		check: func(r *trial) { r.want("the header", r.arrival("/messages").Header.Get("X-Team"), realPrefix+"team") },
	}, {
		name: "apiKeyHelper, a gateway and a login",
		files: map[string]string{claudeFile: signedIn, "vault": realPrefix + "helped",
			".claude/settings.json": `{"apiKeyHelper":"cat ~/vault","env":{"ANTHROPIC_BASE_URL":"` + gatewayURL + `"}}`},
		want: []string{toGateway + "Authorization: Bearer " + realPrefix + "helped"},
	}, {
		name: "a token and an administrator's gateway", env: []string{"ANTHROPIC_AUTH_TOKEN=" + realPrefix + "token", "ANTHROPIC_BASE_URL=https://other.example"},
		files: map[string]string{"/etc/claude-code/managed-settings.d/10-gateway.json": `{"env":{"ANTHROPIC_BASE_URL":"` + gatewayURL + `"}}`},
		want:  []string{toGateway + "Authorization: Bearer " + realPrefix + "token"},
	}, {
		name:  "Bedrock and a leftover login",
		env:   []string{"CLAUDE_CODE_USE_BEDROCK=1", "AWS_REGION=eu-west-1", "AWS_BEARER_TOKEN_BEDROCK=" + realPrefix + "bedrock", "ANTHROPIC_MODEL=eu.anthropic.claude-opus-5-5"},
		files: map[string]string{claudeFile: signedIn}, serve: refuseModels("POST /model/"), noAnswer: true,
		want: []string{"POST bedrock-runtime.eu-west-1.amazonaws.com/model/eu.anthropic.claude-opus-5-5/invoke-with-response-stream Authorization: Bearer " + realPrefix + "bedrock"},
	}, {
		name: "Vertex and a leftover login",
		env: []string{"CLAUDE_CODE_USE_VERTEX=1", "CLOUD_ML_REGION=global", "ANTHROPIC_VERTEX_PROJECT_ID=mine", "ANTHROPIC_MODEL=claude-opus-5-5",
			"CLAUDE_CODE_SKIP_VERTEX_AUTH=1", "ANTHROPIC_AUTH_TOKEN=" + realPrefix + "vertex"},
		files: map[string]string{claudeFile: signedIn}, serve: refuseModels("POST /v1/projects/"), noAnswer: true,
		want: []string{"POST aiplatform.googleapis.com/v1/projects/mine/locations/global/publishers/anthropic/models/claude-opus-5-5:streamRawPredict Authorization: Bearer " + realPrefix + "vertex"},
	}, {
		name: "Foundry and a leftover login",
		files: map[string]string{claudeFile: signedIn,
			".claude/settings.json": `{"env":{"CLAUDE_CODE_USE_FOUNDRY":1,"ANTHROPIC_FOUNDRY_RESOURCE":"mine","ANTHROPIC_FOUNDRY_API_KEY":"` + realPrefix + `foundry"}}`},
		want: []string{"POST mine.services.ai.azure.com/anthropic/v1/messages X-Api-Key: " + realPrefix + "foundry"},
		check: func(r *trial) {
			r.reject("what arrived", strings.Join(model.Lines(r.arrivals), "\n"), toAnthropic)
		},
	}})
}
