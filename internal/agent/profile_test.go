package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestWhatCannotBeCarriedIsNamed(t *testing.T) {
	for _, c := range []struct{ agent, file, text, want string }{
		{"claude", "x", "", "claude setup-token"},
		{"codex", "x", "", "codex login"},
		{"pi", "x", "", "/login"},
		{"claude", ".claude/settings.json", `{"env":{"GITHUB_TOKEN":"x"}}`, "stay outside: GITHUB_TOKEN"},
		{"codex", ".codex/config.toml", `sandbox_mode = "read-only"`, "use --read-only"},
		{"codex", ".codex/config.toml", `model_provider = "ollama"`, `"ollama" is not routed`},
		{"codex", ".codex/config.toml", "model_provider = 'a'\nmodel_providers.a = {base_url = 'https://a.test', env_key = 'A_KEY'}", "takes its key from A_KEY"},
		{"codex", ".codex/config.toml", "model_provider = 'a'\nmodel_providers.a = {base_url = 'https://a.test', gateway_oauth = {}}", "gateway_oauth"},
		{"pi", ".pi/agent/auth.json", `{"github-copilot":{"type":"oauth","access":"x"}}`, "--secret COPILOT_GITHUB_TOKEN=HOST"},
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

func TestACodexProfileKeepsItsProviderAndLosesItsSandbox(t *testing.T) {
	s := newSetup(t)
	s.write(".codex/config.toml", `model_providers.team = {base_url = "https://team.test", experimental_bearer_token = "SECRET"}`)
	s.write(".codex/work.config.toml", "model_provider = 'team'\nsandbox_mode = 'workspace-write'")
	in := s.open("codex")
	profile := string(must(os.ReadFile(filepath.Join(in.dir, "work.config.toml"))))
	if len(destinations(in.Profile, "SECRET")) != 1 || strings.TrimSpace(profile) != "model_provider = 'team'" || strings.Contains(inside(in), "SECRET") {
		t.Errorf("inside is:\n%s", inside(in))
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
	if len(in.Secrets) != 1 || !slices.Equal(destinations(in.Profile, "SECRET"), []string{"team.test"}) || strings.Contains(inside(in), "SECRET") {
		t.Errorf("%d secrets, and inside:\n%s", len(in.Secrets), inside(in))
	}
	wantError(t, must(Lookup("claude")).CheckProvider(s.request.Provider), "choose the pi adapter")
	s.write("key", "\n")
	_, err := in.Adapter.Survey(s.request)
	wantError(t, err, "is empty")
}
