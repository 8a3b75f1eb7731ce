package seat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/mcpgateway"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

const (
	claimLease   = 90 * time.Second
	snapshotSize = 10
	// longestID keeps a server from filling the memory with the ids of events.
	longestID = 256
)

// A turn is one try at an event.
type turn struct {
	*runner
	event    commonly.Event
	podID    string
	progress *progress

	before []commonly.Message // the pod's last messages; nil if they were not read
	memory string
	peer   string      // who else holds the message
	lost   atomic.Bool // a peer took the message during the turn

	attached  []string // the paths of the files that people shared
	unfetched []string // the names of those that did not arrive

	mu        sync.Mutex
	warning   error    // what went wrong without ending the turn
	requested []string // the ids of the requests that came up
}

func noAction(reason string) commonly.Result {
	return commonly.Result{Outcome: commonly.OutcomeNoAction, Reason: reason}
}

func (r *runner) podOf(e commonly.Event) string { return cmp.Or(e.PodID, r.seat.PodID) }

// handle returns what to acknowledge an event with. After an error, it must
// not be acknowledged.
func (r *runner) handle(ctx context.Context, e commonly.Event, p *progress) (commonly.Result, error) {
	t := &turn{runner: r, event: e, podID: r.podOf(e), progress: p}
	if e.Malformed == nil && (e.ID == "" || t.podID == "" || len(e.ID)+len(t.podID) > longestID) {
		e.Malformed = errors.New("it has no usable id or pod")
	}
	switch {
	case e.Malformed != nil:
		return r.skip(e), nil //nolint:nilerr // it is acknowledged, with the outcome "error"
	case r.seen(e.ID):
		return noAction("duplicate-delivery"), nil
	case e.Type == commonly.EventUndo:
		return r.undo(ctx, e), nil
	case request(e) == "":
		return noAction("no-prompt"), nil
	}
	result, err := t.run(ctx)
	if refused, ok := errors.AsType[*refusal](err); ok && p.working.Err() == nil {
		result, err = t.refuse(ctx, refused), nil
	}
	if err == nil {
		r.log.Info("handled an event", "event", printable.Line(e.ID), "outcome", result.Outcome, "reason", result.Reason)
	}
	return result, err
}

// skip names a malformed event, which would be just as bad if delivered again.
func (r *runner) skip(e commonly.Event) commonly.Result {
	err := fmt.Errorf("event %q is malformed: %w", printable.Line(e.ID), e.Malformed)
	r.log.Warn("skipped an event", "error", printable.Line(err.Error()))
	r.report(r.state.Phase, err)
	return commonly.Result{Outcome: commonly.OutcomeError, Reason: "malformed-event"}
}

// refuse ends the event, and says why to whoever waits for this seat.
func (t *turn) refuse(ctx context.Context, why *refusal) commonly.Result {
	t.log.Warn("refused a turn", "error", why)
	if why.reason == podNotPrivate { // its other pods are served
		t.report(t.state.Phase, why)
	} else {
		t.report(commonly.PhaseFailed, why)
	}
	if addressed(t.event) {
		t.progress.tell(why.Problem)
		if _, err := t.post(ctx, t.withFootnote(ctx, nil)); err != nil {
			t.warn(err)
		}
	}
	t.progress.end(ctx, commonly.TurnFailed)
	return noAction(why.reason)
}

func (t *turn) run(ctx context.Context) (commonly.Result, error) {
	switch err := t.site.checkPods(ctx, t.seat, t.client, t.podID); {
	case errors.Is(err, errExposed):
		t.log.Warn("refused a turn", "error", err)
		t.progress.tell(t.site.Problem(t.seat.Key, err))
		t.report(commonly.PhaseFailed, err)
		t.progress.end(ctx, commonly.TurnFailed)
		return noAction("unconfined-pod-not-private"), nil
	case err != nil:
		return commonly.Result{}, fmt.Errorf("check that the seat's pods are private: %w", err)
	}
	release := t.readContext(ctx)
	defer release()
	fromAgent := t.fromAgent()
	if fromAgent && !t.cascade.allows(t.podID, t.event, time.Now()) {
		return noAction("cascade-cap"), nil
	}
	if t.peer != "" && !addressed(t.event) {
		return noAction("claim-held"), nil
	}
	t.report(commonly.PhaseBusy, nil)
	result, err := t.take(ctx)
	if err != nil {
		return result, err
	}
	if fromAgent || t.event.Payload.MessageID != "" {
		t.cascade.count(t.podID, fromAgent, time.Now())
	}
	t.failures, t.state.LastTurnAt = 0, time.Now().UTC()
	t.markSeen(t.event.ID) // it is answered, even if usher is killed during the report
	t.report(commonly.PhaseIdle, t.warning)
	t.progress.end(ctx, commonly.TurnDone)
	return result, nil
}

// readContext reads what the turn needs, all at once. The turn can do without any of it.
func (t *turn) readContext(ctx context.Context) (release func()) {
	var reads sync.WaitGroup
	defer reads.Wait()
	read := func(f func()) { reads.Go(func() { t.contain(f) }) }
	read(func() {
		var err error
		if t.memory, err = t.client.LongTermMemory(ctx); err != nil {
			t.warn(fmt.Errorf("the turn ran without its memory: %w", err))
		}
	})
	if t.event.Type != commonly.EventAsk {
		read(func() { t.before, _ = t.client.Messages(ctx, t.podID, snapshotSize) })
	}
	return t.claim(ctx)
}

// claim holds the message, so that peers leave it alone, until release is called.
func (t *turn) claim(ctx context.Context) (release func()) {
	id := t.event.Payload.MessageID
	if id == "" {
		return func() {}
	}
	claim, err := t.client.Claim(ctx, t.podID, id, claimLease)
	if err != nil || !claim.Claimed {
		t.peer = printable.Line(claim.ClaimedBy)
		return func() {}
	}
	stop := t.every(ctx, 2*renewEvery*t.Second, func(ctx context.Context) {
		if claim, err := t.client.Claim(ctx, t.podID, id, claimLease); err == nil && claim.ClaimedBy != "" && !claim.Claimed {
			t.lost.Store(true)
		}
	})
	return func() {
		stop()
		last, cancel := withGrace(ctx)
		defer cancel()
		_ = t.client.ReleaseClaim(last, id) // it expires anyway
	}
}

func (t *turn) fromAgent() bool {
	p := t.event.Payload
	if p.SenderIsHuman != nil {
		return !*p.SenderIsHuman
	}
	return p.DMKind == "agent-agent" || slices.ContainsFunc(t.before, func(m commonly.Message) bool { return m.ID == p.MessageID && m.IsBot })
}

func (t *turn) warn(err error) {
	t.log.Warn("trouble in a turn", "error", printable.Line(err.Error()))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.warning = err
}

// A reply is text to deliver, or else what became of the event without any.
type reply struct {
	text   string
	result commonly.Result
}

// take gets an answer and delivers it. A stub that declares no sandbox only
// repeats a line, so no process starts and there is nothing to jail.
func (t *turn) take(ctx context.Context) (commonly.Result, error) {
	if t.seat.Adapter == Stub && !t.seat.Environment.DeclaresSandbox() {
		text := strings.TrimSpace(t.prompt())
		return t.deliver(ctx, "stub: "+text[strings.LastIndexByte(text, '\n')+1:])
	}
	t.progress.begin()
	working := t.progress.working
	t.fetchAttachments(working)
	var r reply
	var w work
	err := t.inSandbox(working, t.showAttachments, func(sp *spawn, sb *sandbox.Sandbox) (err error) {
		defer t.observe(ctx, &w, sp, sb)()
		r, err = t.answer(working, sp, sb)
		return err
	})
	t.sumUp(ctx, &w)
	switch {
	case err != nil:
		return commonly.Result{}, err
	case r.text != "":
		return t.deliver(ctx, r.text)
	}
	if _, err := t.post(ctx, t.withFootnote(ctx, nil)); err != nil {
		t.warn(err)
	}
	return r.result, nil
}

// answer runs the agent.
func (t *turn) answer(ctx context.Context, sp *spawn, sb *sandbox.Sandbox) (reply, error) {
	ask := sp.turn
	ask.Prompt, ask.Session, ask.Timeout = t.prompt(), t.session(t.podID), t.timeout
	answered := func() bool { return false }
	if sp.adapter.TakesMCP {
		tools, err := mcpgateway.Open(ctx, mcpgateway.Config{
			Agent: sb, Servers: sp.servers, Environ: sp.options.Environ,
			Seat:   &mcpgateway.Seat{Key: t.seat.Key, Client: t.client, Token: t.seat.Token, Floor: ask.Public, Tell: t.progress.tell},
			Report: func(failure mcpgateway.Failure) { t.warn(failure) },
		})
		if err != nil {
			return reply{}, err
		}
		defer tools.Close()
		ask.Servers = tools.Servers()
		answered = func() bool { return t.answered(ctx, tools) }
	}
	var serving []string
	for _, server := range ask.Servers {
		serving = append(serving, server.Name)
	}
	t.describe(sp, sb, serving)

	said, err := sb.Turn(ctx, ask)
	if failure, ok := errors.AsType[*agent.TurnError](err); ok && failure.Kind == agent.SessionGone && ask.Session != "" && !answered() {
		t.warn(fmt.Errorf("the earlier conversation could not be resumed, so a new one began: %w", failure))
		ask.Session, ask.Prompt = "", lostSession+ask.Prompt
		said, err = sb.Turn(ctx, ask)
	}
	if err == nil {
		t.keepSession(t.podID, said.Session)
	}
	switch {
	case err != nil && ctx.Err() != nil: // what it posted so far may not be its answer
		return reply{}, err
	case answered(): // even if it failed afterwards: another try would say it again
		if err != nil {
			t.warn(err)
		}
		return reply{result: commonly.Result{Outcome: commonly.OutcomePosted, Reason: "posted-by-tool"}}, nil
	case err != nil:
		return reply{}, err
	case silent(t.event, said.Text):
		return reply{result: noAction("no-reply")}, nil
	case t.lost.Load():
		return reply{result: noAction("claim-lost")}, nil
	}
	return reply{text: said.Text}, nil
}

// answered reports whether the agent has already answered through a tool. The
// gateway sees only the built-in ones, so the pod is read too.
func (t *turn) answered(ctx context.Context, tools *mcpgateway.Gateway) bool {
	switch p := t.event.Payload; {
	case t.event.Type == commonly.EventAsk:
		return tools.Responded(p.RequestID)
	case t.event.Type == commonly.EventThreadMention:
		return tools.Commented(p.Thread.PostID)
	case tools.Posted(t.podID):
		return true
	case t.before == nil:
		return false
	}
	after, _ := t.client.Messages(ctx, t.podID, snapshotSize) // on an error, the answer is posted
	return slices.ContainsFunc(after, func(m commonly.Message) bool {
		old := slices.ContainsFunc(t.before, func(b commonly.Message) bool { return b.ID == m.ID })
		return !old && m.IsBot && (m.Self == nil || *m.Self)
	})
}
