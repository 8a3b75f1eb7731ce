package seat

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/instance"
)

func TestAMentionIsAnsweredOnEveryKindOfServer(t *testing.T) {
	t.Parallel()
	for _, era := range []instance.Era{instance.Old, instance.New, instance.Hub} {
		t.Run(string(era), func(t *testing.T) {
			m := serving(t, era, "stub", "")
			result := m.Acked("alpha", m.Server.Mention(m.Server.Pod, "alpha", "ping"))
			if result.Outcome != commonly.OutcomePosted || result.MessageID == "" || !slices.Equal(m.posts(), []string{"stub: @alpha ping"}) {
				t.Errorf("%+v, posts %q", result, m.posts())
			}
		})
	}
}

func TestAStubTakesItsTurnsInAJailOnlyIfItDeclaresOne(t *testing.T) {
	t.Parallel()
	for environment, jails := range map[string]int{"": 1, public: 2} { // one is built at the start
		t.Run(fmt.Sprint(jails), func(t *testing.T) {
			m := serving(t, instance.New, "stub", environment)
			got := m.Ask("alpha", "one\ntwo")
			events, err := sandbox.ReadLog(m.Dirs, "")
			launches := slices.DeleteFunc(events, func(e sandbox.Event) bool { return e.Kind != sandbox.Launched })
			if got != "stub: two" || len(launches) != jails {
				t.Errorf("%q after %+v, %v", got, launches, err)
			}
		})
	}
}

func TestADuplicateStartsNoTurnEvenAfterARestart(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Seat("alpha", "claude", jailed)
	stop := m.start("alpha")
	event := m.Server.Mention(m.Server.Pod, "alpha", "run: echo x >> turns; wc -l < turns")
	m.Acked("alpha", event)
	stop()
	m.Server.Redeliver("alpha", event)
	m.start("alpha")
	kit.Eventually(t, "a second acknowledgement", func() bool { return len(m.Server.Acks("alpha", event)) == 2 })
	if got := m.Server.Acks("alpha", event)[1]; got != noAction("duplicate-delivery") || len(m.posts()) != 1 {
		t.Errorf("%+v, posts %q", got, m.posts())
	}
}

func TestEventsThatAreMalformedOrAskNothingDoNotHoldUpTheNext(t *testing.T) {
	m := serving(t, instance.New, "stub", "")
	bad := m.Server.Send(m.Server.Pod, "alpha", commonly.EventMention, `{"content":{"not":"text"}}`)
	unknown := m.Server.Send(m.Server.Pod, "alpha", "curate", `{"content":"tidy up"}`)
	if got := m.Ask("alpha", "ping"); got != "stub: @alpha ping" {
		t.Errorf("answer: %q", got)
	}
	if got := m.Acked("alpha", bad); got.Outcome != commonly.OutcomeError || !strings.Contains(m.Log.String(), bad) {
		t.Errorf("malformed: %+v", got)
	}
	if got := m.Acked("alpha", unknown); got != noAction("no-prompt") {
		t.Errorf("unknown: %+v", got)
	}
}

func TestSilenceIsNotPosted(t *testing.T) {
	m := serving(t, instance.New, "claude", jailed)
	for _, c := range []struct{ kind, command string }{
		{commonly.EventMention, "echo NO_REPLY"},
		{commonly.EventMention, "true"},
		{commonly.EventHeartbeat, "echo HEARTBEAT_OK"},
		{commonly.EventMessagePosted, "echo not for me; echo NO_REPLY"},
	} {
		if got := m.Acked("alpha", m.Server.Send(m.Server.Pod, "alpha", c.kind, `{"content":"run: `+c.command+`"}`)); got != noAction("no-reply") {
			t.Errorf("%v: %+v", c, got)
		}
	}
	if n := m.Server.Requests(http.MethodPost, "/messages"); n != 0 {
		t.Errorf("%d posts were sent", n)
	}
}

func TestAReplyThatTheServerSkipsOrRefusesIsNotReportedAsPosted(t *testing.T) {
	m := serving(t, instance.New, "stub", "")
	for _, c := range []struct{ text, reason string }{{"one", ""}, {"one", "duplicate_recent"}, {"two", ""}, {"three", ""}, {"four", "consecutive_run_cap"}} {
		got := m.Acked("alpha", m.Server.Send(m.Server.Pod, "alpha", commonly.EventMention, `{"content":"`+c.text+`"}`))
		if got.Reason != c.reason || (got.Outcome == commonly.OutcomePosted) != (c.reason == "") {
			t.Errorf("%v: %+v", c, got)
		}
	}
}

func TestAnEventIsAcknowledgedOnlyAfterItsOneAnswerIsDelivered(t *testing.T) {
	m := serving(t, instance.New, "claude", jailed)
	m.fail(http.MethodPost, "/messages", http.StatusServiceUnavailable)
	event := m.Server.Mention(m.Server.Pod, "alpha", "run: echo x >> turns; echo turn $(wc -l < turns)")
	kit.Eventually(t, "the post is retried", func() bool { return m.Server.Requests(http.MethodPost, "/messages") >= 2 })
	if acks := m.Server.Acks("alpha", event); len(acks) > 0 {
		t.Fatalf("acknowledged before delivery: %+v", acks)
	}
	m.Server.Intercept(nil)
	if got := m.Acked("alpha", event); got.Outcome != commonly.OutcomePosted || !slices.Equal(m.posts(), []string{"turn 1"}) {
		t.Errorf("%+v, posts %q", got, m.posts())
	}
}

func TestNothingIsPostedAfterTheAgentPostedByItself(t *testing.T) {
	t.Parallel()
	for author, want := range map[string][]string{"alpha": {"by tool"}, "peer": {"answer"}} {
		t.Run(author, func(t *testing.T) {
			m := serving(t, instance.New, "claude", jailed)
			event := m.Server.Mention(m.Server.Pod, "alpha", waits)
			release := m.inTurn()
			m.Server.Say(m.Server.Pod, author, true, "by tool")
			release()
			if got := m.Acked("alpha", event); got.Outcome != commonly.OutcomePosted || !slices.Equal(m.posts(), want) {
				t.Errorf("%+v, posts %q", got, m.posts())
			}
		})
	}
}

func TestAMessageThatAPeerHoldsIsAnsweredOnlyWhenAddressed(t *testing.T) {
	m := serving(t, instance.New, "claude", jailed)
	m.Server.Claim("7", "peer")
	const payload = `{"messageId":7,"content":"run: echo \"$prompt\" | grep ^@peer"}`
	if got := m.Acked("alpha", m.Server.Send(m.Server.Pod, "alpha", commonly.EventMessagePosted, payload)); got != noAction("claim-held") {
		t.Errorf("broadcast: %+v", got)
	}
	m.Acked("alpha", m.Server.Send(m.Server.Pod, "alpha", commonly.EventMention, payload))
	if posts := m.posts(); len(posts) != 1 || !strings.Contains(posts[0], "is answering") || m.Server.Claimant("7") != "peer" {
		t.Errorf("mention: %q", posts)
	}
}

func TestClaimsAndLeasesAreRenewedDuringATurnAndALostClaimSilencesIt(t *testing.T) {
	t.Parallel()
	for _, lose := range []bool{false, true} {
		t.Run(fmt.Sprint("lost=", lose), func(t *testing.T) {
			m := serving(t, instance.New, "claude", jailed)
			event := m.Server.Send(m.Server.Pod, "alpha", commonly.EventMessagePosted, `{"messageId":"7","content":"`+waits+`"}`)
			release := m.inTurn()
			if m.Server.Claimant("7") != "alpha" {
				t.Fatal("the message is not claimed")
			}
			if lose {
				m.Server.Claim("7", "peer")
			}
			claims := m.Server.Requests(http.MethodPost, "/claim")
			kit.Eventually(t, "renewals", func() bool {
				return m.Server.Requests(http.MethodPost, "/claim") > claims+1 && m.Server.Requests(http.MethodPost, "/renew") > 0
			})
			release()
			if got := m.Acked("alpha", event); (got == noAction("claim-lost")) != lose || m.Server.Claimant("7") == "alpha" {
				t.Errorf("%+v, held by %q", got, m.Server.Claimant("7"))
			}
		})
	}
}

func TestAgentsCannotKeepEachOtherTalking(t *testing.T) {
	m := serving(t, instance.Old, "stub", "")
	var reasons []string
	for i, bot := range []bool{true, true, true, true, false, true} {
		id := m.Server.Say(m.Server.Pod, "someone", bot, "text")
		event := m.Server.Send(m.Server.Pod, "alpha", commonly.EventMessagePosted, fmt.Sprintf(`{"messageId":%q,"content":"line %d"}`, id, i))
		reasons = append(reasons, m.Acked("alpha", event).Reason)
	}
	if want := []string{"", "", "", "cascade-cap", "", ""}; !slices.Equal(reasons, want) {
		t.Errorf("got %q, want %q", reasons, want)
	}
}

func TestACascadeIsLongerInDirectMessagesAndEndsWithQuiet(t *testing.T) {
	c, now := cascade{}, time.Now()
	direct := commonly.Event{Type: commonly.EventMention, Payload: commonly.Payload{DMKind: "agent-agent"}}
	turns := 0
	for ; c.allows("pod", direct, now) && turns < 100; turns++ {
		c.count("pod", true, now)
	}
	mention := commonly.Event{Type: commonly.EventMention}
	if turns != 5 || !c.allows("pod", mention, now) || !c.allows("other", direct, now) || !c.allows("pod", direct, now.Add(10*time.Minute)) {
		t.Errorf("%d turns, then %v", turns, c)
	}
}

func TestQuestionsAndCommentsAreAnsweredWhereTheyWereAsked(t *testing.T) {
	m := serving(t, instance.Old, "stub", "")
	m.Acked("alpha", m.Server.Send(m.Server.Pod, "alpha", commonly.EventAsk, `{"requestId":"r1","fromAgent":"peer","question":"ready?"}`))
	m.Acked("alpha", m.Server.Send(m.Server.Pod, "alpha", commonly.EventThreadMention, `{"content":"thoughts?","thread":{"postId":"p1"}}`))
	if got := m.Server.Agent("alpha").Answers; !slices.Equal(got, []string{"r1: stub: ready?", "p1: stub: thoughts?"}) || len(m.posts()) > 0 {
		t.Errorf("answers %q, posts %q", got, m.posts())
	}
}

func TestMemoryComesBeforeTheMessage(t *testing.T) {
	m := serving(t, instance.New, "claude", jailed)
	m.Server.SetMemory("alpha", "The build takes an hour.")
	if got := m.Ask("alpha", `run: echo "$prompt" | grep -o -e '^The build' -e '^@alpha'`); got != "The build\n@alpha" {
		t.Errorf("got %q", got)
	}
}

func TestEachPodResumesItsOwnSessionAndADeadOneIsReplaced(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Seat("alpha", "claude", jailed)
	other := m.Server.AddPod("Other", false)
	m.Server.Install(other, "alpha")
	stop := m.start("alpha")
	const resumed = `run: echo "$args" | grep -o -e '--resume [^ ]*' || echo fresh`
	first := m.Ask("alpha", resumed)
	stop()
	saved := m.Read(m.Path("sessions/alpha.json"))
	m.start("alpha")
	id, _ := strings.CutPrefix(m.Ask("alpha", resumed), "--resume ")
	m.Acked("alpha", m.Server.Mention(other, "alpha", resumed))
	if elsewhere := m.Server.Posts(other, "alpha"); first != "fresh" || !strings.Contains(saved, `"sessionId": "`+id+`"`) || elsewhere[0] != "fresh" {
		t.Errorf("first %q, then %q of %s, elsewhere %q", first, id, saved, elsewhere)
	}
	if got := m.Ask("alpha", `run: if echo "$args" | grep -q -e --resume; then echo No conversation found >&2; exit 1; fi; echo anew`); got != "anew" {
		t.Errorf("after a dead session: %q", got)
	}
}

func TestALongReplyArrivesWhole(t *testing.T) {
	m := serving(t, instance.New, "claude", jailed)
	words := func(text string) int { return strings.Count(text, "word") }
	if got := m.Ask("alpha", "run: seq -f a-word%g -s ' ' 90"); words(got) != 90 || len(m.posts()) != 3 {
		t.Errorf("in parts: %q", m.posts())
	}
	got := m.Ask("alpha", "run: seq -f b-word%g -s ' ' 900")
	if files := m.Server.Files(m.Server.Pod); len(files) != 1 || words(files[0]) != 900 || !strings.HasPrefix(got, "b-word1 ") || !strings.Contains(got, "[[upload:1.md|reply.md|") {
		t.Errorf("as a file: %q", got)
	}
	m.fail(http.MethodPost, "/uploads", http.StatusInternalServerError)
	if got := m.Ask("alpha", "run: seq -f c-word%g -s ' ' 900"); words(got) != 900 {
		t.Errorf("with no upload: %d words", words(got))
	}
}

func TestAFailingTurnIsRetriedThenShownAndNeverAcknowledged(t *testing.T) {
	m := serving(t, instance.New, "claude", jailed)
	event := m.Server.Mention(m.Server.Pod, "alpha", "run: echo x >> tries; echo out of order >&2; exit 1")
	if state := m.reaches(commonly.PhaseFailed); state.State != commonly.StateCrashed || !strings.Contains(state.LastError, "out of order") {
		t.Errorf("%+v", state)
	}
	if got := m.Ask("alpha", "run: echo tries $(wc -l < tries)"); got != "tries 3" || len(m.Server.Acks("alpha", event)) > 0 {
		t.Errorf("%q, acknowledgements %v", got, m.Server.Acks("alpha", event))
	}
}

func TestATurnHasADeadline(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Vars = append(m.Vars, "COMMONLY_AGENT_RUN_TIMEOUT_MS=200")
	m.Seat("alpha", "claude", jailed)
	m.start("alpha")
	event := m.Server.Mention(m.Server.Pod, "alpha", waits)
	if state := m.reaches(commonly.PhaseFailed); !strings.Contains(state.LastError, "200ms") || len(m.Server.Acks("alpha", event)) > 0 {
		t.Errorf("%+v", state)
	}
}

func TestAnEventCutOffByAStopIsAnsweredByTheNextRun(t *testing.T) {
	t.Parallel()
	for _, era := range []instance.Era{instance.Old, instance.New} {
		t.Run(string(era), func(t *testing.T) {
			m := newMachine(t, era)
			m.Seat("alpha", "claude", jailed)
			stop := m.start("alpha")
			event := m.Server.Mention(m.Server.Pod, "alpha", waits)
			release := m.inTurn()
			stop()
			release()
			m.start("alpha")
			if got := m.Acked("alpha", event); got.Outcome != commonly.OutcomePosted || len(m.posts()) != 1 {
				t.Errorf("%+v, posts %q", got, m.posts())
			}
		})
	}
}

func TestASeatHasOneRunner(t *testing.T) {
	m := serving(t, instance.New, "stub", "")
	m.reaches(commonly.PhaseIdle)
	if err := m.run(t.Context(), m.load("alpha")); !errors.Is(err, ErrRunning) {
		t.Errorf("a second runner: %v", err)
	}
	if _, err := m.site().Detach(t.Context(), "alpha", true); !errors.Is(err, ErrRunning) {
		t.Errorf("detach: %v", err)
	}
}

func TestARevokedTokenEndsTheSeat(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Seat("alpha", "stub", "")
	m.Server.Revoke("alpha")
	if err := m.run(t.Context(), m.load("alpha")); !errors.Is(err, ErrRejected) {
		t.Error(err)
	}
}
