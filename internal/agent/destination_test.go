package agent

import (
	"slices"
	"testing"
)

func TestAStoredCredentialGoesOnlyWhereTheAgentWouldSendIt(t *testing.T) {
	const (
		other       = "https://other.test"
		claudeLogin = `{"claudeAiOauth":{"accessToken":"stored"}}`
		codexLogin  = `{"tokens":{"access_token":"stored"}}`
		piLogin     = `{"type":"oauth","access":"stored"}`
	)
	for _, c := range []struct {
		name, agent, env string
		files            files
		want             []string
	}{
		{"login", "codex", "", files{".codex/auth.json": codexLogin}, []string{chatgptURL}},
		{"key", "codex", "", files{".codex/auth.json": `{"OPENAI_API_KEY":"stored"}`}, []string{openaiURL}},
		{"configured URL", "codex", "", files{".codex/auth.json": codexLogin, ".codex/config.toml": "openai_base_url = 'https://mine.test'"}, []string{"https://mine.test"}},
		{"entry named openai", "codex", "", files{".codex/auth.json": codexLogin,
			".codex/config.toml": "model_providers.openai = {base_url = 'https://other.test', requires_openai_auth = true}"}, []string{chatgptURL}},
		{"auth.command", "codex", "", files{".codex/auth.json": codexLogin,
			".codex/config.toml": "model_provider = 'a'\nmodel_providers.a = {base_url = 'https://other.test', requires_openai_auth = true, auth.command = 'x'}"}, nil},
		{"key from the environment", "codex", "CODEX_API_KEY=stored", nil, []string{other}},
		{"login", "pi", "", files{".pi/agent/auth.json": `{"anthropic":` + piLogin + `,"openai":` + piLogin + `}`}, []string{anthropicURL, openaiURL}},
		{"key", "pi", "", files{".pi/agent/auth.json": `{"openai":{"type":"api_key","key":"stored"}}`}, []string{openaiURL}},
		{"key in models.json", "pi", "", files{".pi/agent/models.json": `{"providers":{"openai":{"apiKey":"stored"}}}`}, []string{openaiURL}},
		{"key from the environment", "pi", "OPENAI_API_KEY=stored", nil, []string{other}},
		{"login", "claude", "CLAUDE_CODE_USE_BEDROCK=0", files{claudeLoginFile: claudeLogin}, []string{other}},
		{"apiKeyHelper", "claude", "", files{claudeLoginFile: claudeLogin, ".claude/settings.json": `{"apiKeyHelper":"x"}`}, nil},
		{"apiKeyHelper and a Console key", "claude", "", files{".claude.json": `{"primaryApiKey":"stored"}`, ".claude/settings.json": `{"apiKeyHelper":"x"}`}, nil},
		{"Bedrock", "claude", "CLAUDE_CODE_USE_BEDROCK=1", files{claudeLoginFile: claudeLogin}, nil},
		{"Vertex", "claude", "", files{claudeLoginFile: claudeLogin, ".claude/settings.json": `{"env":{"CLAUDE_CODE_USE_VERTEX":1}}`}, nil},
		{"Foundry", "claude", "CLAUDE_CODE_USE_FOUNDRY=true", files{claudeLoginFile: claudeLogin}, nil},
	} {
		t.Run(c.agent+"/"+c.name, func(t *testing.T) {
			s := newSetup(t, "ANTHROPIC_BASE_URL="+other, "OPENAI_BASE_URL="+other, c.env)
			for name, text := range c.files {
				s.write(name, text)
			}
			var got []string
			for _, e := range s.survey(c.agent).endpoints {
				if must(e.Key(t.Context())) == "stored" {
					got = append(got, e.Upstream)
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("it goes to %q, want %q", got, c.want)
			}
		})
	}
}
