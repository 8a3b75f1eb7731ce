// Package daemon keeps a machine's seats as its server assigns them: rows
// become records, and records become running seats.
//
// The server is not trusted. Whatever it declares passes the guard and gets
// the baseline before it is written, and a bad row affects only its own seat.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/sys/backoff"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/statefile"
)

// ErrRunning means that the state directory has a daemon already.
var ErrRunning = errors.New("a daemon is already running")

// ErrRevoked means that the machine was removed, or the login that registered it.
var ErrRevoked = errors.New("the server no longer knows this machine")

// DefaultInterval is the time between heartbeats, and between reads of a list
// that the server does not hold.
const DefaultInterval = 30 * time.Second

const (
	// MaxSeats is how many seats a daemon takes.
	MaxSeats = 10_000
	// maxTurns bounds the jails that exist at once. Further turns wait.
	maxTurns = 32
)

// Config says which daemon to run.
type Config struct {
	Dirs     dirs.Dirs
	Env      dirs.Environ
	Log      *slog.Logger
	Interval time.Duration // zero means DefaultInterval
	// Second, if set, scales the other waits, so that tests need not sit through them.
	Second time.Duration
}

type daemon struct {
	Config
	site    seat.Site
	machine Machine
	client  *commonly.Client
	turns   chan struct{}
	changed chan struct{} // signalled when a seat's state changes
	active  chan struct{} // the same, for trimWhenQuiet
	retry   atomic.Bool   // reconcile the last list again soon
	hasList atomic.Bool   // some list has been reconciled
	once    bool          // start nothing

	mu           sync.Mutex
	slots        map[string]*slot
	serverError  string
	backOffUntil time.Time // ask nothing of the server before this
}

func open(cfg Config) (d *daemon, finish func(), err error) {
	machine, err := LoadMachine(cfg.Dirs)
	if err != nil {
		return nil, nil, err
	}
	unlock, err := statefile.Lock(lockFile(cfg.Dirs))
	if errors.Is(err, statefile.ErrLocked) {
		return nil, nil, fmt.Errorf("%w for %s; see `usher daemon status`", ErrRunning, cfg.Dirs.State)
	} else if err != nil {
		return nil, nil, err
	}
	log, flush := seat.QueueLog(cfg.Log)
	cfg.Log = log
	cfg.Interval = cmp.Or(cfg.Interval, DefaultInterval)
	cfg.Second = cmp.Or(cfg.Second, time.Second)
	return &daemon{
		Config: cfg, site: seat.Site{Dirs: cfg.Dirs, Env: cfg.Env}, machine: machine, client: machine.client(),
		turns: make(chan struct{}, maxTurns), changed: make(chan struct{}, 1), active: make(chan struct{}, 1), slots: map[string]*slot{},
	}, func() { unlock(); flush() }, nil
}

func lockFile(d dirs.Dirs) string { return file(d, "usher.lock") }

// Once brings the records up to date and starts nothing.
func Once(ctx context.Context, cfg Config) (Status, error) {
	d, finish, err := open(cfg)
	if err != nil {
		return Status{}, err
	}
	defer finish()
	d.once = true
	reply, err := d.assigned(ctx, "")
	if err != nil {
		return Status{}, d.explain(err)
	}
	d.reconcile(ctx, list{rows: reply.Agents})
	newReporter(d).report(ctx)
	return d.status(), ctx.Err()
}

// Run serves until ctx ends or the server revokes the machine. It returns once
// every seat has stopped.
func Run(ctx context.Context, cfg Config) error {
	d, finish, err := open(cfg)
	if err != nil {
		return err
	}
	defer finish()
	d.Log.Info("daemon started", "machine", d.machine.Name, "instance", d.machine.InstanceURL)
	remembered := d.rememberedRows()
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	lists := make(chan list, 1)
	reports := newReporter(d)
	var tasks sync.WaitGroup
	tasks.Go(func() { stop(d.watch(running, lists, remembered)) })
	tasks.Go(func() { reports.run(running) })
	tasks.Go(func() { d.trimWhenQuiet(running) })
	d.follow(running, lists)
	tasks.Wait()
	for _, s := range d.slots {
		s.stop()
	}

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*d.Second)
	defer cancel()
	reports.stopping = true
	if ctx.Err() != nil {
		reports.report(last)
	} else {
		reports.save() // the server would refuse a heartbeat
	}
	d.Log.Info("daemon stopped")
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

// follow reconciles each new list, and the last one again after an approval or
// when a passing fault held a seat back.
func (d *daemon) follow(ctx context.Context, lists <-chan list) {
	tick := time.NewTicker(d.Second)
	defer tick.Stop()
	var latest list
	approvals := d.site.ApprovalStamp()
	for {
		select {
		case <-ctx.Done():
			return
		case latest = <-lists:
		case <-tick.C:
			before := approvals
			approvals = d.site.ApprovalStamp()
			due := approvals != before || d.retry.Load() && !d.backingOff()
			if !due || !d.hasList.Load() {
				continue
			}
		}
		d.retry.Store(false)
		d.reconcile(ctx, latest)
	}
}

// watch keeps the latest list in lists. It returns an error if the machine is
// gone; any other trouble leaves the seats running.
func (d *daemon) watch(ctx context.Context, lists chan list, remembered []commonly.Row) error {
	offer := func(l list) {
		select {
		case <-lists:
		default:
		}
		lists <- l
	}
	// A server that fails or stalls at the start must not keep known seats down.
	var first sync.Once
	restore := func() { first.Do(func() { offer(list{rows: remembered, remembered: true}) }) }
	stalled := time.AfterFunc(5*d.Second, restore)
	defer stalled.Stop()
	revision, failures := "", 0
	for ctx.Err() == nil {
		asked := time.Now()
		reply, err := d.assigned(ctx, revision)
		if ctx.Err() != nil {
			break
		}
		if commonly.Revoked(err) {
			return d.explain(err)
		}
		d.noteServer(err)
		var pause time.Duration
		if err != nil {
			restore()
			revision, failures = "", failures+1
			pause = max(commonly.AsError(err).RetryAfter, backoff.Delay(failures, min(time.Second, d.Interval), d.Interval))
		} else {
			first.Do(func() {}) // the remembered rows are no longer needed
			offer(list{rows: reply.Agents})
			switch reply.Revision {
			case "":
				pause = d.Interval
			case revision: // if the request was not held, this keeps it from spinning
				pause = min(d.Interval, time.Second) - time.Since(asked)
			default:
				// A burst of changes arrives as one, and a long list is read less often.
				pause = max(50*time.Millisecond, time.Duration(len(reply.Agents))*50*time.Microsecond)
			}
			revision, failures = reply.Revision, 0
		}
		backoff.Sleep(ctx, pause)
	}
	return nil
}

func (d *daemon) assigned(ctx context.Context, revision string) (reply commonly.Assigned, err error) {
	defer panics.Recover(func(bug *panics.Error) { err = seat.LogPanic(d.Log, bug) })
	reply, err = d.client.Assigned(ctx, revision, min(d.Interval, commonly.HubMaxWait))
	if err == nil && len(reply.Agents) > MaxSeats {
		err = fmt.Errorf("the server assigns %d seats and the limit is %d", len(reply.Agents), MaxSeats)
	}
	return reply, err
}

func (d *daemon) explain(err error) error {
	if commonly.Revoked(err) {
		return fmt.Errorf("%w (%w); remove %s and run `usher daemon register`", ErrRevoked, commonly.AsError(err), machineFile(d.Dirs))
	}
	return err
}

func (d *daemon) noteServer(err error) {
	text := ""
	if err != nil {
		text = printable.Line(err.Error())
	}
	d.mu.Lock()
	before := d.serverError
	d.serverError = text
	d.mu.Unlock()
	switch {
	case text == before:
		return
	case before == "":
		d.Log.Warn("cannot read the assigned seats; those that run go on", "error", text)
	case text == "":
		d.Log.Info("the server answers again")
	}
	d.reportSoon()
}

// reportSoon has the seats' states reported soon.
func (d *daemon) reportSoon() {
	signal(d.changed)
	signal(d.active)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
