package seat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/backoff"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/statefile"
)

// The reasons for which a seat does not run.
var (
	ErrRunning  = errors.New("another process is running this seat")
	ErrRejected = errors.New("the server rejects this seat's token")
)

// DefaultInterval is the time between polls of a server that does not hold them.
const DefaultInterval = 5 * time.Second

const (
	pageSize = 10
	// maxFailures is the number of failures in a row after which a seat counts as failed.
	maxFailures = 3
)

// RunOptions says how a seat is run.
type RunOptions struct {
	Log      *slog.Logger
	Interval time.Duration // zero means DefaultInterval
	// Report is told of each change of state. Without it, the seat tells the server itself.
	Report func(commonly.SeatState)
	// Turns, if set, bounds by its capacity the turns that seats take at once.
	Turns chan struct{}
	// Second, if set, scales every wait, so that tests need not sit through them.
	Second time.Duration
}

type runner struct {
	RunOptions
	site    Site
	seat    *Seat
	client  *commonly.Client
	log     *slog.Logger
	timeout time.Duration

	state    commonly.SeatState
	failures int // turns in a row
	handled  []string
	sessions map[string]session
	cascade  cascade
	board    board
}

// Run answers a seat's events until ctx ends, and then returns nil. It returns
// an error if the seat cannot start, and takes no event in that case.
func (site Site) Run(ctx context.Context, s *Seat, options RunOptions) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	unlock, err := site.lock(s.Key)
	if err != nil {
		return err
	}
	defer unlock()
	unlockRecord, err := site.lock(s.recordLock())
	if err != nil {
		return err
	}
	defer unlockRecord()
	options.Interval = cmp.Or(options.Interval, DefaultInterval)
	options.Second = cmp.Or(options.Second, time.Second)
	r := &runner{RunOptions: options, site: site, seat: s, client: client, log: options.Log.With("seat", s.Key), state: s.State(), cascade: cascade{}}
	if r.Report == nil {
		defer r.announce(ctx)()
	}
	var end context.CancelFunc
	r.board.life, end = context.WithCancel(ctx)
	defer r.board.watchers.Wait()
	defer end()
	err = r.apart(func() error {
		if err := r.start(ctx); err != nil {
			return err
		}
		r.readRequests()
		r.resume(ctx)
		return nil
	})
	if err == nil {
		err = r.poll(ctx)
	}
	if ctx.Err() != nil {
		return nil // an error that stopping caused is no failure
	}
	return err
}

// apart runs work on a goroutine of its own and waits for it. An idle seat would
// otherwise keep the large stack that building a jail needs.
func (r *runner) apart(work func() error) (err error) {
	var running sync.WaitGroup
	running.Go(func() {
		defer panics.Recover(func(bug *panics.Error) { err = LogPanic(r.log, bug) })
		err = work()
	})
	running.Wait()
	return err
}

func (site Site) lock(key string) (unlock func(), err error) {
	unlock, err = statefile.LockName(site.lockFile(), key)
	if errors.Is(err, statefile.ErrLocked) {
		err = fmt.Errorf("%w; stop the daemon or the `usher agent run %s` that has it", ErrRunning, key)
	}
	return unlock, err
}

const outdatedNote = "the record has changed since the seat started, and is in force only once the seat restarts"

// recordLock names a lock that the seat's runner holds, by which other
// processes can tell that it runs under this adapter and environment.
func (s *Seat) recordLock() string {
	return s.Key + " " + s.Adapter + " " + digest(s.declaration().Complete())
}

// outdated reports whether the seat is running under another record than this.
func (site Site) outdated(s *Seat) bool { return site.Running(s.Key) && !site.Running(s.recordLock()) }

func (r *runner) start(ctx context.Context) error {
	if text := r.site.Env.Get("COMMONLY_AGENT_RUN_TIMEOUT_MS"); text != "" {
		ms, err := strconv.ParseUint(text, 10, 32)
		if err != nil || ms == 0 {
			return fmt.Errorf("COMMONLY_AGENT_RUN_TIMEOUT_MS is %q; set it to a number of milliseconds", text)
		}
		r.timeout = time.Duration(ms) * time.Millisecond
	}
	// A jail is built once now, so that a seat never looks ready without one.
	err := r.inSandbox(ctx, nil, func(sp *spawn, sb *sandbox.Sandbox) error {
		r.describe(sp, sb, environment.Names(sp.servers))
		return nil
	})
	if _, refused := errors.AsType[*refusal](err); refused { // it takes events, to say so to whoever asks
		r.log.Error("the seat cannot take a turn", "error", err)
		r.report(commonly.PhaseFailed, err)
		return nil
	} else if err != nil {
		return err
	}
	for _, warning := range r.state.Warnings {
		r.log.Warn(warning)
	}
	if r.state.Enforced.Mode == "none" {
		r.log.Warn("this seat is not confined, because its environment declares no sandbox")
	}
	r.log.Info("started", "adapter", r.seat.Adapter, "backend", r.state.Backend, "trust", r.state.Enforced.Trust, "mode", r.state.Enforced.Mode)
	r.report(commonly.PhaseIdle, nil)
	return nil
}

// inSandbox resolves the declaration and calls use with its sandbox, in which
// nothing outlives the call.
func (r *runner) inSandbox(ctx context.Context, forTurn func(*spawn), use func(*spawn, *sandbox.Sandbox) error) error {
	if r.Turns != nil {
		select {
		case r.Turns <- struct{}{}:
			defer func() { <-r.Turns }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	sp, sb, err := r.site.open(ctx, r.seat, forTurn)
	if err != nil {
		r.state.Enforced, r.state.Backend, r.state.Digest = nil, "", ""
		return err
	}
	defer sb.Close()
	return use(sp, sb)
}

func (r *runner) describe(sp *spawn, sb *sandbox.Sandbox, servers []string) {
	report := sb.Report()
	r.state.Enforced, r.state.Backend, r.state.Digest = sp.enforced(report, servers), report.Backend, report.Digest
	r.state.Warnings = brief(append(r.site.TakeoverNotes(r.seat), warnings(sb, report)...))
}

func (r *runner) report(phase commonly.Phase, err error) {
	r.state.State, r.state.Phase, r.state.LastError, r.state.Problem = commonly.StateRunning, phase, "", nil
	if phase == commonly.PhaseFailed {
		r.state.State = commonly.StateCrashed
	}
	if err != nil {
		r.state.LastError = printable.Line(err.Error())
	}
	if err != nil && (phase == commonly.PhaseFailed || phase == commonly.PhaseRetrying) {
		r.state.Problem = new(r.site.Problem(r.seat.Key, err))
	}
	r.publish()
}

func (r *runner) poll(ctx context.Context) error {
	var before commonly.SeatState
	for failures, rejections := 0, 0; ctx.Err() == nil; {
		wait, asked := commonly.MaxWait, time.Now()
		if failures > 0 {
			wait = 0 // an answer at once shows that the trouble is over
		} else if r.client.IsHub() {
			wait = commonly.HubMaxWait
		}
		events, err := r.client.Poll(ctx, pageSize, wait)
		if ctx.Err() != nil && len(events) == 0 {
			break
		}
		if err != nil {
			refusal := commonly.AsError(err)
			rejections++
			if refusal.Status != http.StatusUnauthorized && refusal.Status != http.StatusForbidden {
				rejections = 0
			} else if rejections == maxFailures {
				return fmt.Errorf("%w (%w); reconnect the agent on the server, or attach it again", ErrRejected, refusal)
			}
			failures++
			if failures == 1 {
				before = r.state
				r.log.Warn("cannot poll; trying again", "error", err)
			}
			r.report(commonly.PhaseRetrying, err)
			backoff.Sleep(ctx, max(refusal.RetryAfter, backoff.Delay(failures, r.Second, 30*r.Second)))
			continue
		}
		if failures > 0 {
			r.log.Info("polling again")
			failures, rejections, r.state = 0, 0, before
			r.publish()
		}
		if len(events) > 0 {
			err := r.apart(func() error {
				r.saveInbox(events)
				r.work(ctx, events)
				return nil
			})
			if err != nil {
				return err
			}
		} else if time.Since(asked) < wait/2 {
			backoff.Sleep(ctx, r.Interval)
		}
	}
	return nil
}
