//go:build linux

package agent_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
)

// signIn takes the scene's keys away, and stores a login in their place.
func (s *scene) signIn(access string) string {
	s.Vars = append(s.Vars, "ANTHROPIC_API_KEY=", "OPENAI_API_KEY=")
	expires := time.Now().Add(time.Hour).UnixMilli()
	switch s.agent {
	case "claude":
		return s.Write(s.config(".credentials.json"), fmt.Sprintf(
			`{"claudeAiOauth":{"accessToken":%q,"refreshToken":"LOGIN-refresh","expiresAt":%d,"subscriptionType":"max"}}`, access, expires))
	case "codex":
		s.Write(s.config("config.toml"), "openai_base_url = '"+s.model.URL+"/v1'")
		return s.Write(s.config("auth.json"), fmt.Sprintf(`{"tokens":{"access_token":%q,"refresh_token":"LOGIN-refresh","account_id":"account-1"}}`, access))
	default:
		s.Write(s.config("models.json"), `{"providers":{"anthropic":{"baseUrl":"`+s.model.URL+`"},"openai":{"baseUrl":"`+s.model.URL+`/v1"}}}`)
		return s.Write(s.config("auth.json"), fmt.Sprintf(`{"anthropic":{"type":"oauth","access":%q,"refresh":"LOGIN-refresh","expires":%d}}`, access, expires))
	}
}

func TestASubscriptionLoginWorksFromOutsideTheJail(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		file := s.signIn("LOGIN-access")
		before := s.Read(file)
		last := s.turn(hunt("LOGIN-"))
		if last.Key() != "LOGIN-access" || s.Read(file) != before {
			t.Errorf("the model got %q, and the file is now %s", last.Key(), s.Read(file))
		}
		s.want("the conversation", last.Body, "searched")
		s.reject("the conversation", last.Body, "LOGIN-access", "LOGIN-refresh")
		if s.agent == "codex" {
			s.want("the account", last.Header.Get("ChatGPT-Account-Id"), "account-1")
		} else {
			s.want("the beta features", last.Header.Get("Anthropic-Beta"), "oauth-")
		}
		s.want("explain", s.Must("explain", "--agent", s.agent), "a login, kept and refreshed outside the jail")
	})
}

func TestAnExpiredLoginIsRefreshedDuringARun(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	s := newScene(t, "codex", kit.Ordinary())
	file := s.signIn("e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":1}`)) + ".x")
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"access_token":"new-access","refresh_token":"new-refresh"}`)
	}))
	defer issuer.Close()
	s.Vars = append(s.Vars, "CODEX_REFRESH_TOKEN_URL_OVERRIDE="+issuer.URL)
	s.want("the key", s.turn().Key(), "new-access")
	s.want("the login outside", s.Read(file), "new-refresh", "account-1")
}

func TestPiUsesAChatGPTLogin(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	s := newScene(t, "pi", kit.Ordinary())
	s.signIn("")
	s.Write(s.config("auth.json"), `{"openai":{"type":"oauth","access":"LOGIN-access","refresh":"LOGIN-refresh"}}`)
	last := s.turn()
	s.want("the key", last.Key(), "LOGIN-access")
	s.reject("the request", last.Body, `"max_output_tokens":`, "prompt_cache_options")

	s.Write(s.config("auth.json"), `{"openai-codex":{"type":"oauth","access":"LOGIN-access","refresh":"LOGIN-refresh","accountId":"account-1"}}`)
	// Its requests are compressed, which the scripted model cannot read.
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprintf("%s, %v, %s", r.URL.Path, r.Header.Get("Authorization") == "Bearer LOGIN-access", r.Header.Get("ChatGPT-Account-Id")), http.StatusBadRequest)
	}))
	defer provider.Close()
	s.Write(s.config("models.json"), `{"providers":{"openai-codex":{"baseUrl":"`+provider.URL+`"}}}`)
	s.want("what the provider saw", s.Run("run", "--", "pi", "-p", "go on").Stderr, "/codex/responses, true, account-1")
}

func TestAGatewaysTokenIsSentAsABearer(t *testing.T) {
	forEachAgent(t, func(_ *testing.T, s *scene) {
		s.Vars = append(s.Vars, "ANTHROPIC_API_KEY=", "ANTHROPIC_AUTH_TOKEN=gateway-token", "CODEX_API_KEY=gateway-token")
		if s.agent == "pi" {
			s.Vars = append(s.Vars, "OPENAI_API_KEY=")
		}
		s.want("the header", s.turn().Header.Get("Authorization"), "Bearer gateway-token")
	})
}
