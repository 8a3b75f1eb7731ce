package agent

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

const someSession = "01234567-89ab-4cde-8f01-23456789abcd"

func TestRecognise(t *testing.T) {
	for program, want := range map[string]string{
		"claude": "claude", "/opt/bin/codex": "codex", "./pi": "pi", "claude-agent-acp": "claude", "codex-acp": "codex",
		"stub": "", "pip": "", "claude/bash": "",
	} {
		got := ""
		if a := Recognise([]string{program, "claude"}); a != nil {
			got = a.Name
		}
		if got != want {
			t.Errorf("%s is recognised as %q, want %q", program, got, want)
		}
	}
	_, err := Lookup("cluade")
	wantError(t, err, "claude, codex, pi, stub")
}

func TestAVersionBelowTheTestedOneCannotHoldTheFloor(t *testing.T) {
	codex := must(Lookup("codex"))
	for output, holds := range map[string]bool{"codex-cli 0.177.3\n": true, "codex-cli 0.1000.0-alpha.1": true, "codex-cli 0.99.9": false} {
		must(codex.Version(output, false))
		if _, err := codex.Version(output, true); (err == nil) != holds {
			t.Errorf("%q: %v", output, err)
		}
	}
	_, err := codex.Version("command not found", false)
	wantError(t, err, "npm install -g @openai/codex")
}

func TestInstalledLooksForAProgramOnPath(t *testing.T) {
	s := newSetup(t)
	s.write("pi", "not executable")
	wantError(t, must(Lookup("pi")).Installed([]string{"PATH=" + s.home}), "npm install -g")
	check(t, must(Lookup("stub")).Installed(nil))
}

func TestNoValueCanBecomeAFlagOrAConfigLine(t *testing.T) {
	for _, name := range Names() {
		a := must(Lookup(name))
		for _, bad := range []string{"--help", "-x", "a b", "a\nsandbox_mode='x'", `a"`, "@file", "../x", strings.Repeat("a", 200)} {
			for _, turn := range []Turn{{Model: bad}, {Effort: bad}, {Session: bad}, {Skills: []string{bad}}} {
				if a.Check(turn) == nil {
					t.Errorf("%s accepts %+v", name, turn)
				}
			}
		}
		for _, effort := range []string{"low", "medium", "high", "xhigh", "max"} {
			check(t, a.Check(Turn{Model: "vendor/model-1.5[1m]", Effort: effort, Session: someSession}))
		}
	}
	wantError(t, must(Lookup("stub")).Check(Turn{Servers: []Server{{"a", "b"}}}), "takes no MCP servers")
}

func TestServerNamesAreMadePlainAndDistinct(t *testing.T) {
	var got []string
	for _, s := range plainNames([]Server{{Name: "a-b"}, {Name: "a b"}, {Name: "*,Bash"}, {Name: ""}}) {
		got = append(got, s.Name)
	}
	if want := []string{"a-b", "a_bx", "__Bash", "x"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCodexNeverGetsItsBypassFlagInPublic(t *testing.T) {
	in := newSetup(t).open("codex")
	l := must(in.Launch(Turn{Public: true, Session: someSession}, nil))
	if all := strings.Join(l.Argv, " ") + inside(in); strings.Contains(all, "danger") {
		t.Errorf("got:\n%s", all)
	}
}

func TestOutputIsBoundedAndChecked(t *testing.T) {
	in := newSetup(t).open("claude")
	answer := func(code int, stderr string, stdout ...string) (Answer, error) {
		l := must(in.Launch(Turn{}, nil))
		must(io.WriteString(l.Stderr(), stderr))
		for _, part := range stdout {
			must(io.WriteString(l.Stdout(), part))
		}
		return l.Answer(code)
	}
	huge := strings.Repeat("x", maxEvent)
	got, err := answer(0, "", "banner\n", huge, huge+"\n"+`{"type":"result",`, `"result":"hi","session_id":"../../x"}`)
	if err != nil || got != (Answer{Text: "hi"}) {
		t.Errorf("got %+v, %v", got, err)
	}
	_, err = answer(0, "", `{"type":"result","result":"`+huge[:maxAnswer+1]+`"}`)
	wantError(t, err, "the limit is 1 MiB")
	_, err = answer(0, "")
	wantError(t, err, "no answer")
	_, err = answer(1, "\x1b[2Jbad\nthing"+huge[:1000])
	if wantError(t, err, "[2Jbad thing"); len(err.Error()) > 700 || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("the error is not one short line: %q", err)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(`{"type":"result","result":"hi","is_error":true,"api_error_status":429}`, "")
	f.Add(`{"type":"thread.started","thread_id":"`+someSession+`"}`+"\n"+`{"type":"turn.completed"}`, "warning")
	f.Add(`{"type":"message_end","message":{"role":"assistant","content":[{"type":"text","text":"hi"}]}}`, "1.2.3")
	f.Fuzz(func(t *testing.T, stdout, stderr string) {
		for _, l := range []*Launch{newLaunch(nil, "", readClaude), newLaunch(nil, "", readCodex), newLaunch(nil, "", readPi)} {
			must(io.WriteString(l.Stdout(), stdout))
			must(io.WriteString(l.Stderr(), stderr))
			answer, err := l.Answer(0)
			if _, ok := errors.AsType[*TurnError](err); err != nil && (!ok || strings.ContainsAny(err.Error(), "\n\x1b")) {
				t.Errorf("error %q", err)
			}
			check(t, claudeAdapter().Check(Turn{Session: answer.Session}))
		}
		_, _ = claudeAdapter().Version(stderr, true)
		jwtClaims(stderr)
	})
}

func FuzzSetup(f *testing.F) {
	f.Add(`{"env":{"ANTHROPIC_API_KEY":"k"},"permissions":null,"skills":["", "~/x"],"providers":{"a":{"baseUrl":"http://a","api":"openai-responses","apiKey":"$$","models":[null]}}}`)
	f.Add("model_provider = 'a'\nfeatures.x = {y = 1}\n[model_providers.a]\nenv_key = 'K'")
	f.Fuzz(func(t *testing.T, text string) {
		s := newSetup(t)
		for _, name := range []string{".claude/settings.json", ".codex/config.toml", ".pi/agent/settings.json", ".pi/agent/models.json", ".pi/agent/auth.json"} {
			s.write(name, text)
		}
		for _, a := range adapters() {
			_, _ = s.tryOpen(a.Name, 4000)
		}
	})
}
