//go:build linux

package agent_test

import (
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/model"
)

const briefed = "You are in an usher sandbox"

func TestAnAgentIsBriefedBesideTheUsersOwnInstructions(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		own := s.Write(s.config(map[string]string{"claude": "rules/mine.md", "codex": "AGENTS.md", "pi": "AGENTS.md"}[s.agent]), "Answer in rhyme.")
		s.want("the request", s.turn().Body, briefed, "usher add-dir DIR", "Answer in rhyme.")
		if entries, _ := os.ReadDir(s.Workspace); len(entries) > 0 || s.Read(own) != "Answer in rhyme." {
			t.Errorf("the workspace holds %v, and the user's file %q", entries, s.Read(own))
		}
		s.Write(s.Home+"/.config/usher/settings.json", `{"briefing": false}`)
		body := s.turn().Body
		s.want("the request", body, "Answer in rhyme.")
		s.reject("the request", body, briefed)
	})
}

func TestAnAgentAsksForADirectoryAndOneKeyGrantsIt(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		s.model.Add(model.Shell("usher add-dir "+s.Outside+" --reason 'to edit the library' && touch "+s.Outside+"/made"), model.Text("FINISHED"))
		screen := s.Screen("run", "--", s.agent, "go on")
		kit.Eventually(t, "the request", func() bool {
			return strings.Contains(s.Must("requests"), "to edit the library") || strings.Contains(screen.Text(), "FINISHED")
		})
		if strings.Contains(screen.Text(), "FINISHED") {
			t.Fatalf("the command did not wait: %q", s.model.Last().Results)
		}
		s.reject("the requests", s.Must("requests"), "connect to")
		screen.Press("C-]")
		screen.Await("> write in "+s.Outside, "o once")
		screen.Press("o")
		screen.Await("FINISHED")
		if !s.Exists(s.Outside, "made") {
			t.Fatalf("the command did not go on: %q", s.model.Last().Results)
		}

		// An agent may still be redrawing, so one comparison that holds is enough.
		kit.Eventually(t, "the screen to come back as it was", func() bool {
			before := screen.State()
			screen.Press("C-]")
			screen.Await("usher: sandbox ")
			screen.Press("q")
			screen.Await("FINISHED")
			return screen.State() == before
		})
		screen.Press("still typing")
		screen.Await("still typing")
	})
}
