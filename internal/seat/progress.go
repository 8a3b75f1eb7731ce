package seat

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/backoff"
	"github.com/usher/usher/internal/sys/printable"
)

var errStopped = errors.New("a person stopped the turn")

// A progress is what the room is shown of the work on one event, over all its
// tries. It sends nothing to a server that takes no reports on turns.
type progress struct {
	runner  *runner
	eventID string

	// working ends when the seat stops, or with errStopped when a person stops the turn.
	working context.Context
	stop    context.CancelCauseFunc
	tasks   sync.WaitGroup
	watched bool
	first   string // the checkpoint from before the first try
	tips    string // the commits that the clone had before the first try, each after a ^

	sending sync.Mutex // keeps reports in order
	mu      sync.Mutex
	turn    commonly.Turn
}

func (r *runner) newProgress(ctx context.Context, e commonly.Event) *progress {
	p := &progress{runner: r, eventID: e.ID, turn: commonly.Turn{PodID: r.podOf(e), MessageID: e.Payload.MessageID}}
	p.working, p.stop = context.WithCancelCause(ctx)
	return p
}

func (p *progress) close() {
	p.stop(nil)
	p.tasks.Wait()
}

func (p *progress) stopped() bool { return errors.Is(context.Cause(p.working), errStopped) }

func (p *progress) update(change func(*commonly.Turn)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.turn)
}

func (p *progress) snapshot() commonly.Turn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.turn
}

// tell adds a problem for the room to read.
func (p *progress) tell(problem commonly.Problem) {
	problem.Cause = p.runner.site.shorten(problem.Cause)
	p.update(func(turn *commonly.Turn) {
		if !slices.Contains(turn.Problems, problem) {
			turn.Problems = last(append(turn.Problems, problem), commonly.MaxTurnItems)
		}
	})
}

// begin shows a try as running. The turn does not wait for the server.
func (p *progress) begin() {
	p.update(func(turn *commonly.Turn) { turn.State, turn.Problems = commonly.TurnRunning, nil })
	watch := !p.watched
	p.watched = true
	p.inBackground(func() {
		p.send(p.working, 1)
		if watch {
			p.watchForStop()
		}
	})
}

func (p *progress) inBackground(f func()) {
	if p.runner.client.HasTurns() {
		p.tasks.Go(func() { p.runner.contain(f) })
	}
}

func (p *progress) watchForStop() {
	for p.working.Err() == nil {
		asked := time.Now()
		control, err := p.runner.client.WatchTurn(p.working, p.eventID, commonly.HubMaxWait)
		if err == nil && control.Stop {
			p.runner.log.Info("stopping the turn", "event", printable.Line(p.eventID), "by", printable.Line(control.By))
			p.stop(errStopped)
		}
		backoff.Sleep(p.working, p.runner.Second-time.Since(asked))
	}
}

// end reports how a try ended. One that was never shown is left out, unless
// there is something to read.
func (p *progress) end(ctx context.Context, state commonly.TurnState) {
	if turn := p.snapshot(); turn.State == "" && turn.Problems == nil || !p.runner.client.HasTurns() {
		return
	}
	p.update(func(turn *commonly.Turn) { turn.State = state })
	p.send(ctx, deliveryTries)
}

// send lets a request that is under way finish, so that none can arrive after a later one.
func (p *progress) send(ctx context.Context, tries int) {
	p.sending.Lock()
	defer p.sending.Unlock()
	last, cancel := withGrace(ctx)
	defer cancel()
	if err := p.runner.retry(ctx, tries, func() error { return p.runner.client.ReportTurn(last, p.eventID, p.snapshot()) }); err != nil {
		p.runner.log.Warn("could not report on the turn", "event", printable.Line(p.eventID), "error", err)
	}
}
