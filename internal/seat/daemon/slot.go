package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/sys/backoff"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/printable"
)

// maxFailures is the number of failed starts after which a seat counts as failed.
// It is still tried, at longer and longer intervals.
const maxFailures = 3

// A slot is one row's place in the daemon, with at most one runner.
type slot struct {
	d   *daemon
	key string
	id  commonly.Identity
	log *slog.Logger

	// Only reconciling touches these.
	recordKey string
	rowState  string
	settled   [sha256.Size]byte // a hash of the last inputs that were applied in full
	running   [sha256.Size]byte // a hash of the record that the runner has
	cancel    context.CancelFunc
	done      chan struct{}

	// staleToken asks for a new token, at most once: the seat has been on
	// another machine since this one's was minted.
	staleToken atomic.Bool
	tokenTried atomic.Bool

	// The daemon's lock guards these.
	outcome  outcome
	state    commonly.SeatState
	restarts int
}

func newSlot(d *daemon, key string, id commonly.Identity) *slot {
	id = commonly.Identity{AgentName: printable.Line(id.AgentName), InstanceID: printable.Line(id.InstanceID)}
	return &slot{
		d: d, key: key, recordKey: key, id: id, log: d.Log.With("seat", key), cancel: func() {},
		state: commonly.SeatState{State: commonly.StateStopped, Phase: commonly.PhaseStopped},
	}
}

// setOutcome keeps a row's outcome, and logs what is new in it.
func (s *slot) setOutcome(out outcome) {
	s.d.mu.Lock()
	before := s.outcome
	s.outcome = out
	s.d.mu.Unlock()
	if !slices.Equal(out.refusals, before.refusals) {
		for _, r := range out.refusals {
			s.log.Warn("refused", "item", r.Item, "reason", r.Reason)
		}
	}
	if out.err != nil && fmt.Sprint(before.err) != out.err.Error() {
		s.log.Warn("cannot set up the seat", "error", printable.Line(out.err.Error()))
	}
	s.d.reportSoon()
}

func (s *slot) setState(state commonly.SeatState) {
	s.d.mu.Lock()
	s.state = state
	s.d.mu.Unlock()
	s.d.reportSoon()
}

// report joins the runner's state and the row's outcome. The caller holds the
// daemon's lock.
func (s *slot) report() SeatStatus {
	state, out := s.state, s.outcome
	state.Identity, state.Restarts, state.Declared, state.Refusals = s.id, s.restarts, out.declared, out.refusals
	if out.approvable {
		state.Approve = "usher daemon approve " + s.key
	}
	if out.err != nil {
		state.LastError = printable.Line(out.err.Error())
	} else if out.refusals != nil && state.LastError == "" { // all that an instance would show
		state.LastError = printable.Line("refused " + out.refusals[0].Item + ": " + out.refusals[0].Reason)
	}
	switch {
	case state.Phase != commonly.PhaseStopped || out.elsewhere:
	case out.refusals != nil:
		state.Phase = commonly.PhaseRefused
	case errors.Is(out.err, errLater):
		state.Phase = commonly.PhaseRetrying
	case out.err != nil:
		state.State, state.Phase = commonly.StateCrashed, commonly.PhaseFailed
	}
	if state.Problem == nil && out.err != nil && state.State != commonly.StateRunning {
		state.Problem = new(s.d.site.Problem(s.key, out.err))
	} else if out.refusals != nil && state.State != commonly.StateRunning { // a new token would not help
		state.Problem = out.problem(s.key)
	}
	return SeatStatus{Key: s.key, SeatState: state, Elsewhere: out.elsewhere}
}

// run has the seat running with this record, and restarts it only if the one
// it has is different.
func (s *slot) run(ctx context.Context, record *seat.Seat) {
	data, _ := json.Marshal(record) // it came from JSON
	sum := sha256.Sum256(data)
	if s.done != nil {
		if sum == s.running {
			return
		}
		s.stop()
		s.countRestart()
	}
	state := record.State()
	state.Warnings = s.d.site.TakeoverNotes(record)
	s.setState(state)
	if s.d.once {
		return
	}
	done := make(chan struct{})
	ctx, s.cancel = context.WithCancel(ctx)
	s.running, s.done = sum, done
	go func() {
		defer close(done)
		s.supervise(ctx, record)
		s.setState(record.State())
	}()
}

// retryIfFailed has a failed seat tried again now, since something about it has changed.
func (s *slot) retryIfFailed() {
	s.d.mu.Lock()
	defer s.d.mu.Unlock()
	if s.state.Phase == commonly.PhaseFailed {
		s.running = [sha256.Size]byte{}
	}
}

func (s *slot) countRestart() {
	s.d.mu.Lock()
	defer s.d.mu.Unlock()
	s.restarts++
}

func (s *slot) stop() {
	if s.done != nil {
		s.cancel()
		<-s.done
		s.done = nil
	}
}

func (s *slot) supervise(ctx context.Context, record *seat.Seat) {
	lastError := ""
	for failures := 1; ; failures++ {
		started := time.Now()
		err := s.runOnce(ctx, record)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, seat.ErrRejected) && time.Since(started) < time.Minute && !s.tokenTried.Swap(true) {
			s.staleToken.Store(true)
			s.d.retry.Store(true)
		}
		state := record.State()
		state.LastError, state.Phase = printable.Line(err.Error()), commonly.PhaseRetrying
		state.Problem = new(s.d.site.Problem(s.key, err))
		if failures >= maxFailures || errors.Is(err, seat.ErrRejected) {
			state.State, state.Phase = commonly.StateCrashed, commonly.PhaseFailed
		}
		if state.LastError != lastError {
			lastError = state.LastError
			s.log.Error("the seat cannot run", "error", lastError)
		}
		s.setState(state)
		if !backoff.Sleep(ctx, backoff.Delay(failures, s.d.Second, 60*s.d.Second)) {
			return
		}
		s.countRestart()
	}
}

func (s *slot) runOnce(ctx context.Context, record *seat.Seat) (err error) {
	defer panics.Recover(func(bug *panics.Error) { err = seat.LogPanic(s.log, bug) })
	return s.d.site.Run(ctx, record, seat.RunOptions{
		Log: s.d.Log, Interval: min(s.d.Interval, seat.DefaultInterval), Report: s.setState, Turns: s.d.turns, Second: s.d.Second,
	})
}
