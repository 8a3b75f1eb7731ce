package seat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/test/kit/instance"
)

func TestEventsOfLaterCommonlyRevisions(t *testing.T) {
	m := serving(t, instance.New, "stub", "")
	ruled := m.Server.Send(m.Server.Pod, "alpha", commonly.EventDecisionRuled, `{"decisionId": "d1", "pick": "ship it", "ruledBy": "owner"}`)
	if got := m.Acked("alpha", ruled); got.Outcome != commonly.OutcomePosted || !slices.Equal(m.posts(), []string{"stub: ship it"}) {
		t.Errorf("%+v, posts %q", got, m.posts())
	}
	for _, field := range []string{"addressed", "repliesToYourMessage"} {
		id := m.Server.Say(m.Server.Pod, "owner", false, field)
		m.Server.Claim(id, "beta")
		event := m.Server.Send(m.Server.Pod, "alpha", commonly.EventMessagePosted, fmt.Sprintf(`{"messageId": %q, "content": %q, %[2]q: true}`, id, field))
		if got := m.Acked("alpha", event); got.Outcome != commonly.OutcomePosted {
			t.Errorf("%s: %+v", field, got)
		}
	}
	answer := commonly.Event{Type: commonly.EventAskResponse, Payload: commonly.Payload{Response: "yes"}}
	if !strings.Contains(request(answer), noReply) || !silent(answer, "Noted.\n"+noReply) {
		t.Error("the answer to a question must not call for a reply")
	}
}

func TestAnAnswerIsNotCutInsideABlock(t *testing.T) {
	code := "~~~\n" + strings.Repeat("a line with ``` in it\n\n", 30) + "~~~"
	table := "| a | b |\n|---|---|\n" + strings.TrimSpace(strings.Repeat("| some words | more words |\n", 20))
	if got := split("First.\n\n"+code+"\n\n"+table, partLength); !slices.Equal(got, []string{"First.", code, table}) {
		t.Errorf("got %q", got)
	}
}

func TestATakeoverSaysWhatDoesNotCarryOver(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Vars = append(m.Vars, "TMPDIR="+m.Outside)
	old := m.Mkdir(m.Outside, "commonly-agents/alpha")
	m.Seat("alpha", "claude", "")
	s := m.load("alpha")
	s.WorkspacePath = ""
	if notes := strings.Join(m.site().TakeoverNotes(s), "\n"); !strings.Contains(notes, old+" and its conversations do not carry over") {
		t.Errorf("got %q", notes)
	}
}

func TestAServerUndoesNothingButTheLatestTurnInAClone(t *testing.T) {
	m := serving(t, instance.New, "claude", jailed)
	turn := m.Server.Mention(m.Server.Pod, "alpha", "run: echo made > file")
	m.Acked("alpha", turn)
	m.Acked("alpha", m.Server.Send(m.Server.Pod, "alpha", commonly.EventUndo, fmt.Sprintf(`{"turnId": %q}`, turn)))
	if !m.Exists(m.Path("workspaces/alpha/file")) {
		t.Error("a turn outside a clone was undone")
	}

	s := m.load("alpha")
	s.Environment.Repository = &environment.Repository{Path: m.Workspace}
	r := &runner{site: m.site(), seat: s}
	must(t, r.keepLatest(latestTurn{EventID: "later", Workspace: m.site().ClonePath("alpha", s.Environment.Repository)}))
	if problem := r.undoLatest(t.Context(), turn); problem == nil || !strings.Contains(problem.Cause, "latest turn") {
		t.Errorf("got %v", problem)
	}
}
