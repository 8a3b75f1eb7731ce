package agent

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestSandboxesThatShareAHomeKeepTheirOwnRoutesAndShareHistory(t *testing.T) {
	s := newSetup(t, "OPENAI_API_KEY=key", "OPENAI_BASE_URL=http://localhost:1")
	first, second := s.openAt("codex", 4001), s.openAt("codex", 4002)
	if a, b := inside(first), inside(second); !strings.Contains(a, ":4001") || strings.Contains(a, ":4002") || !strings.Contains(b, ":4002") {
		t.Errorf("the first has:\n%s\nand the second:\n%s", a, b)
	}
	if first.variables["OPENAI_API_KEY"].standIn == second.variables["OPENAI_API_KEY"].standIn {
		t.Error("both have one stand-in")
	}
	check(t, os.WriteFile(filepath.Join(second.dir, "sessions/one"), nil, 0o600))
	check(t, first.Close())
	third := s.open("codex")
	if _, err := os.Stat(filepath.Join(third.dir, "sessions/one")); err != nil || third.dir != first.dir {
		t.Errorf("the next instance is in %s, not %s, or lacks the history: %v", third.dir, first.dir, err)
	}
}

func TestWhatASandboxPlantsInItsHomeLeadsNowhere(t *testing.T) {
	plants := map[string]func(at, outside string) error{
		"link to a directory": func(at, outside string) error { return os.Symlink(outside, at) },
		"link to a file":      func(at, outside string) error { return os.Symlink(filepath.Join(outside, "victim"), at) },
		"pipe":                func(at, _ string) error { return syscall.Mkfifo(at, 0o600) },
		"directory":           func(at, _ string) error { return os.MkdirAll(filepath.Join(at, "sub"), 0o700) },
		"junk":                func(at, _ string) error { return os.WriteFile(at, []byte("null"), 0o600) },
	}
	for kind, plant := range plants {
		for _, name := range []string{"..", ".", ".claude.json", ".credentials.json", "settings.json", "skills", "skills/one", "projects", "CLAUDE.md"} {
			t.Run(kind+" at "+name, func(t *testing.T) {
				s := newSetup(t)
				s.write(".claude/CLAUDE.md", "mine")
				s.write(".claude/skills/one/SKILL.md", "mine")
				const victim = `{"token":"OUTSIDE"}`
				outside := filepath.Dir(s.write("outside/victim", victim))
				at := filepath.Join(s.private, StateDir, "claude-1", name)
				check(t, os.MkdirAll(filepath.Dir(at), 0o700))
				check(t, plant(at, outside))

				in := s.open("claude")
				if len(must(os.ReadDir(outside))) != 1 || string(must(os.ReadFile(filepath.Join(outside, "victim")))) != victim {
					t.Error("the directory outside was changed")
				}
				if all := inside(in); strings.Contains(all, "OUTSIDE") || !strings.Contains(all, "hasCompletedOnboarding") {
					t.Errorf("inside is:\n%s", all)
				}
				if text, err := os.ReadFile(filepath.Join(in.dir, "skills/one/SKILL.md")); string(text) != "mine" {
					t.Errorf("the skill is not carried: %v", err)
				}
			})
		}
	}
}

func TestASkillRemovedOutsideGoesInsideToo(t *testing.T) {
	s := newSetup(t)
	skill := filepath.Dir(s.write(".claude/skills/old/SKILL.md", ""))
	first := s.open("claude")
	check(t, os.Mkdir(filepath.Join(first.dir, "skills/made-inside"), 0o700))
	check(t, first.Close())
	check(t, os.RemoveAll(skill))
	if left := must(os.ReadDir(filepath.Join(s.open("claude").dir, "skills"))); len(left) != 1 || left[0].Name() != "made-inside" {
		t.Errorf("the skills are %v", left)
	}
}

func TestAPublicTurnInheritsOnlyHistory(t *testing.T) {
	in := newSetup(t).open("codex")
	for name, text := range (files{"AGENTS.md": "PLANTED", ".env": "PLANTED", "sessions/one": "HISTORY"}) {
		check(t, os.WriteFile(filepath.Join(in.dir, name), []byte(text), 0o600))
	}
	must(in.Launch(Turn{Public: true}, nil))
	if all := inside(in); strings.Contains(all, "PLANTED") || !strings.Contains(all, "HISTORY") {
		t.Errorf("inside is:\n%s", all)
	}
}

func TestStandInsGoWithTheirLoginAndALoginMadeInsideIsKept(t *testing.T) {
	s := newSetup(t)
	reopen := func() string {
		in := s.open("claude")
		defer in.Close()
		return inside(in)
	}
	path := s.write(claudeLoginFile, claudeLoginText(time.Now()))
	reopen()
	check(t, os.Remove(path))
	if all := reopen(); strings.Contains(all, "claudeAiOauth") {
		t.Errorf("after signing out, inside is:\n%s", all)
	}
	check(t, os.WriteFile(filepath.Join(s.private, StateDir, "claude-1", claudeLoginName), []byte(`{"claudeAiOauth":{"accessToken":"MADE-INSIDE"}}`), 0o600))
	alone := reopen()
	s.write(claudeLoginFile, claudeLoginText(time.Now()))
	if both := reopen(); !strings.Contains(alone, "MADE-INSIDE") || !strings.Contains(both, "MADE-INSIDE") || !strings.Contains(both, standInSuffix) {
		t.Errorf("inside was:\n%s\nand then:\n%s", alone, both)
	}
}
