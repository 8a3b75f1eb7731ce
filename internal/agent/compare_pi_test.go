//go:build linux

package agent_test

import (
	"fmt"
	"testing"
)

const piFile = ".pi/agent/auth.json"

func piLogin(provider, access string, expires int64) string {
	return fmt.Sprintf(`{%q:{"type":"oauth","access":%q,"refresh":"%srefresh","expires":%d,"accountId":"account-1","clientId":"client-1"}}`, provider, access, realPrefix, expires)
}

func TestPiSendsWhatItSendsAlone(t *testing.T) {
	compare(t, "pi", agentTraffic{}, []comparison{{
		name:  "an expired login, beside variables for another tool",
		env:   []string{"ANTHROPIC_BASE_URL=https://other.example", "ANTHROPIC_API_KEY=" + claudeKey},
		files: map[string]string{piFile: piLogin("anthropic", claudeAccess, 1)},
		want:  []string{toAnthropic + "Authorization: Bearer " + newAccess},
		check: func(r *trial) {
			r.want("the beta features", r.arrival("/messages").Header.Get("Anthropic-Beta"), "oauth-")
			r.want("the login outside", r.Read(r.Home, piFile), newAccess, realPrefix+"new-refresh")
		},
	}, {
		name:  "a ChatGPT login for Codex's models",
		files: map[string]string{piFile: piLogin("openai-codex", chatGPTToken("access"), farFuture)},
		want:  []string{"GET chatgpt.com/backend-api/codex/responses Authorization: Bearer " + chatGPTToken("access")},
		check: func(r *trial) {
			r.want("the account", r.arrival("/responses").Header.Get("ChatGPT-Account-Id"), "account-1")
		},
	}, {
		name:  "a ChatGPT login for OpenAI's API",
		files: map[string]string{piFile: piLogin("openai", realPrefix+"access", farFuture)},
		want:  []string{"POST api.openai.com/v1/responses Authorization: Bearer " + realPrefix + "access"},
		check: func(r *trial) {
			r.reject("the request", r.arrival("/responses").Body, `"max_output_tokens":`, "prompt_cache_options")
		},
	}, {
		name: "another built-in provider", env: []string{"XAI_API_KEY=" + realPrefix + "xai"},
		want: []string{"POST api.x.ai/v1/responses Authorization: Bearer " + realPrefix + "xai"},
	}, {
		name: "a gateway's token", env: []string{"ANTHROPIC_AUTH_TOKEN=" + realPrefix + "token"},
		files: map[string]string{".pi/agent/models.json": `{"providers":{"anthropic":{"baseUrl":"` + gatewayURL + `"}}}`},
		want:  []string{toGateway + "Authorization: Bearer " + realPrefix + "token"},
	}, {
		name: "a provider whose key and header are printed by commands",
		files: map[string]string{"vault": realPrefix + "printed", ".pi/agent/models.json": `{"providers":{"team":{
			"baseUrl":"https://other.example","api":"anthropic-messages","apiKey":"!cat ~/vault","headers":{"X-Team":"!cat ~/vault"},
			"models":[{"id":"team-model","baseUrl":"` + gatewayURL + `","headers":{"X-Model":"` + realPrefix + `model"}}]}}}`},
		want: []string{toGateway + "X-Api-Key: " + realPrefix + "printed"},
		check: func(r *trial) {
			header := r.arrival("/messages").Header
			r.want("the headers", header.Get("X-Team")+header.Get("X-Model"), realPrefix+"printed", realPrefix+"model")
		},
	}})
}
