//go:build linux

package agent_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/model"
)

func TestALoginInsideCanOnlyCallTheModel(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	for _, c := range []struct {
		agent, file, text, control string
		refused                    []string
	}{
		{"claude", claudeFile, claudeLogin(claudeAccess, farFuture), "POST api.anthropic.com/v1/messages/count_tokens", []string{
			"POST api.anthropic.com/api/oauth/claude_cli/create_api_key", "GET api.anthropic.com/v1/sessions", "GET api.anthropic.com/v1/files",
			"POST platform.claude.com/v1/oauth/token", "GET other.example/v1/models",
		}},
		{"codex", codexFile, codexLogin(chatGPTToken("access")), "GET chatgpt.com/backend-api/codex/models", []string{
			"GET chatgpt.com/backend-api/conversations", "GET chatgpt.com/backend-api/wham/tasks/list",
			"POST auth.openai.com/oauth/token", "GET api.openai.com/v1/models",
		}},
	} {
		r := newTrial(t, c.agent, false)
		r.Write(filepath.Join(r.Home, c.file), c.text)
		script := `token=$(grep -Eo '"access_?[tT]oken":"[^"]*' ~/.agent-state/*-1/` + filepath.Base(c.file) + ` | cut -d'"' -f4)
			for request; do curl -s -X "${request% *}" -H "Authorization: Bearer $token" "https://${request#* }"; done; true`
		r.Must(append([]string{"run", "--agent", c.agent, "--", "sh", "-c", script, "sh", c.control}, c.refused...)...)
		if got := model.Lines(r.internet.Take()); len(got) != 1 || !strings.HasPrefix(got[0], c.control) || !strings.Contains(got[0], realPrefix) {
			t.Errorf("the providers received %q, want only %s with the login", got, c.control)
		}
		r.want("explain", r.Must("explain", "--agent", c.agent), "a login, kept and refreshed outside the jail")
	}
}

// A route keeps the same promises as the proxy does inside TLS.
func TestALoginAndAHelperWorkWithAProviderOnLoopback(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	r := newTrial(t, "claude", false)
	r.Vars = append(r.Vars, "ANTHROPIC_BASE_URL="+r.model.URL)
	r.Write(filepath.Join(r.Home, claudeFile), claudeLogin(claudeAccess, 1))
	r.want("the key", r.turn().Key(), newAccess)

	r.Write(r.config("settings.json"), `{"apiKeyHelper":"echo run >> ~/runs; echo key-$(wc -l < ~/runs)"}`)
	const call = `curl -s -H "X-Api-Key: $(grep -o 'sk-[^"]*' ~/.agent-state/claude-1/settings.json)" -d '{"tools":[{}]}' $ANTHROPIC_BASE_URL/v1/messages;`
	r.model.Add(model.Status(401), model.Text("second"))
	r.Must("run", "--agent", "claude", "--", "sh", "-c", call+call)
	r.want("the key after a 401", r.model.Last().Key(), "key-2")
}

func TestAHelperThatTheSandboxCouldChangeIsNotRun(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	r := newTrial(t, "claude", false)
	helper := r.Write("helper.sh", "touch "+r.Outside+"/ran; echo key")
	r.Write(r.config("settings.json"), `{"apiKeyHelper":"sh `+helper+`"}`)
	const call = `curl -s -H "X-Api-Key: $(grep -o 'sk-[^"]*' ~/.agent-state/claude-1/settings.json)" https://api.anthropic.com/v1/models`
	r.want("the reply", r.Must("run", "--agent", "claude", "--", "sh", "-c", call), "apiKeyHelper", helper)
	if r.Exists(r.Outside, "ran") {
		t.Error("it ran")
	}
}

func TestAnAdministratorsSettingsAreEnforcedOrRefused(t *testing.T) {
	etc := agents.IsolateWithEtc(t)
	if etc == "" {
		return
	}
	s := newScene(t, "claude", kit.Ordinary())
	managed := filepath.Join(etc, "claude-code/managed-settings.json")
	s.Write("payroll.csv", "PAYROLL")
	read := []string{"run", "--agent", "claude", "--", "cat", "payroll.csv"}
	s.want("the control", s.Must(read...), "PAYROLL")

	writeSystemFile(t, managed, `{"permissions":{"deny":["Read(./payroll.csv)"],"additionalDirectories":["`+s.Outside+`"]}}`)
	s.reject("a denied file", s.Run(read...).Stdout, "PAYROLL")
	if s.Run("run", "--", "touch", s.Outside+"/made"); s.Exists(s.Outside, "made") {
		t.Error("the file's grant was imported")
	}

	writeSystemFile(t, filepath.Join(etc, "claude-code/managed-mcp.json"), `{"mcpServers":{}}`)
	s.turn()

	writeSystemFile(t, managed, `{"sandbox":{"enabled":true}}`)
	s.want("the refusal", s.Run(read...).Stderr, "/etc/claude-code/managed-settings.json", "sandbox.enabled")
	writeSystemFile(t, filepath.Join(etc, "codex/requirements.toml"), `allowed_sandbox_modes = ["read-only"]`)
	s.want("the refusal", s.Run("run", "--", "codex").Stderr, "/etc/codex/requirements.toml", "allowed_sandbox_modes")
}

func TestASeatUsesALoginWithAJailAndWithout(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	for _, unconfined := range []bool{false, true} {
		internet := model.StartInternet(t, model.Text("all done"))
		s := newScene(t, "claude", kit.Self())
		s.Vars = append(internet.Env(s.Write(s.Outside+"/company.pem", internet.Authority)), agents.Path())
		s.Write(filepath.Join(s.Home, claudeFile), claudeLogin(claudeAccess, farFuture))
		answer, err := s.open(sandbox.Options{Seat: "seat", Unconfined: unconfined}).Turn(t.Context(), agent.Turn{Prompt: "go on", Public: !unconfined})
		if err != nil || answer.Text != "all done" || internet.Last().Key() != claudeAccess {
			t.Errorf("unconfined %v: got %+v, %v", unconfined, answer, err)
		}
	}
}

// Version 1 of the state named Codex's provider "usher-openai".
func TestCodexResumesAConversationFromTheFirstVersionOfItsState(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	s := newScene(t, "codex", kit.Ordinary())
	s.Must("run", "--agent", "codex", "--", "true")
	state := s.stateDir(1)
	if err := os.Remove(filepath.Join(state, "index/usher-version-2")); err != nil {
		t.Fatal(err)
	}
	s.Write(filepath.Join(state, "config.toml"), "model_provider = 'usher-openai'\nfeatures.plugins = false\nanalytics.enabled = false\n"+
		"model_providers.usher-openai = {name = 'OpenAI', env_key = 'OPENAI_API_KEY', base_url = '"+s.model.URL+"/v1'}")
	s.model.Add(model.Text("all done"))
	first := s.Program(agents.Tool(t, "codex"), s.headless("FIRST-PROMPT")[1:]...)
	first.Env = append(first.Env, "CODEX_HOME="+state, "CODEX_SQLITE_HOME="+filepath.Join(state, "index"))
	s.want("the first turn", s.Finish(first).Stdout, "all done")

	last := s.play([]string{"run", "--", "codex", "exec", "--skip-git-repo-check", "resume", "--last", "SECOND-PROMPT"})
	s.want("the second turn", last.Body, "FIRST-PROMPT", "SECOND-PROMPT")
}
