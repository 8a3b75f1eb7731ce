package seat

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/backoff"
	"github.com/usher/usher/internal/sys/printable"
)

const (
	renewEvery = 20 // seconds
	// gracePeriod bounds what a stopping seat still tells the server.
	gracePeriod = 3 * time.Second
)

// resume takes up the events that an earlier run left unanswered.
func (r *runner) resume(ctx context.Context) {
	events := r.readInbox()
	if len(events) == 0 || r.releaseEvents(ctx, events) {
		r.clearInbox()
		return
	}
	r.work(ctx, events)
}

// releaseEvents reports whether the server took the events back.
func (r *runner) releaseEvents(ctx context.Context, events []commonly.Event) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), gracePeriod)
	defer cancel()
	held := leases(events)
	return len(held) > 0 && r.client.Release(ctx, held...) == nil
}

func leases(events []commonly.Event) []commonly.Delivery {
	var held []commonly.Delivery
	for _, e := range events {
		if e.Payload.DeliveryID != "" {
			held = append(held, commonly.Delivery{EventID: e.ID, DeliveryID: e.Payload.DeliveryID})
		}
	}
	return held
}

// every calls f at intervals until stop is called.
func (r *runner) every(ctx context.Context, interval time.Duration, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for backoff.Sleep(ctx, interval) {
			r.contain(func() { f(ctx) })
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// work settles a page of events in order.
func (r *runner) work(ctx context.Context, events []commonly.Event) {
	var next atomic.Int64
	defer r.every(ctx, renewEvery*r.Second, func(ctx context.Context) {
		if held := leases(events[next.Load():]); len(held) > 0 {
			_ = r.client.Renew(ctx, held...) // a lapsed lease comes back as a duplicate
		}
	})()
	anyNew := slices.ContainsFunc(events, func(e commonly.Event) bool { return e.ID != "" && !r.seen(e.ID) })
	for i, e := range events {
		next.Store(int64(i))
		if !r.settle(ctx, e) {
			if r.releaseEvents(ctx, events[i:]) {
				r.clearInbox()
			}
			return
		}
	}
	r.clearInbox()
	if !anyNew { // a server that only repeats itself must not make the seat spin
		backoff.Sleep(ctx, r.Second)
	}
}

// settle tries an event until it is acknowledged or the seat counts as failed.
// One that fails is left for the server to deliver again. It reports false if
// the seat is stopping and the event is still open.
func (r *runner) settle(ctx context.Context, e commonly.Event) bool {
	p := r.newProgress(ctx, e)
	defer p.close()
	for p.working.Err() == nil {
		result, err := r.handle(ctx, e, p)
		if err == nil {
			r.acknowledge(ctx, e, result)
			return true
		}
		if p.working.Err() != nil {
			break
		}
		r.failures++
		delay, again := r.retryDelay(err)
		r.log.Error("the turn failed", "event", printable.Line(e.ID), "error", printable.Line(err.Error()), "wait", delay.Round(time.Second))
		p.tell(r.site.Problem(r.seat.Key, err))
		if again {
			r.report(commonly.PhaseRetrying, err)
			p.end(ctx, commonly.TurnRetrying)
		} else {
			r.report(commonly.PhaseFailed, err)
			p.end(ctx, commonly.TurnFailed)
		}
		if backoff.Sleep(p.working, delay) && !again {
			return true
		}
	}
	if !p.stopped() {
		return false
	}
	r.markSeen(e.ID)
	r.report(commonly.PhaseIdle, nil)
	p.end(ctx, commonly.TurnStopped)
	r.acknowledge(ctx, e, noAction("stopped"))
	return true
}

// retryDelay returns how long to rest after a failed turn, and whether to try the
// same event again then.
func (r *runner) retryDelay(err error) (delay time.Duration, again bool) {
	kind := agent.Failed
	if failure, ok := errors.AsType[*agent.TurnError](err); ok {
		kind = failure.Kind
	}
	longest := 15 * 60 * r.Second
	switch {
	case kind == agent.Misconfigured:
		return backoff.Delay(r.failures, 60*r.Second, longest), false
	case kind == agent.RateLimited:
		return backoff.Delay(r.failures, 60*r.Second, longest), r.failures < maxFailures
	case r.failures < maxFailures:
		// A second try would only hang, or be turned away, once more.
		return backoff.Delay(r.failures, 2*r.Second, longest), kind != agent.TimedOut && !errors.Is(err, errUndelivered)
	default:
		return backoff.Delay(r.failures-maxFailures+1, 15*r.Second, longest), false
	}
}

// acknowledge notes the event first, so that a lost acknowledgement leads to a
// duplicate and not to a second turn.
func (r *runner) acknowledge(ctx context.Context, e commonly.Event, result commonly.Result) {
	if e.ID == "" || len(e.ID) > longestID {
		return
	}
	r.markSeen(e.ID)
	last, cancel := withGrace(ctx)
	defer cancel()
	if err := r.retry(ctx, maxFailures, func() error { return r.client.Ack(last, e, result) }); err != nil {
		r.log.Warn("could not acknowledge", "event", printable.Line(e.ID), "error", err)
	}
}

// withGrace returns a context that outlives ctx by a moment, for requests that
// are better finished than cut off.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graceful, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(gracePeriod, cancel) })
	return graceful, func() {
		stop()
		cancel()
	}
}

// retry repeats a request while the server's trouble may pass.
func (r *runner) retry(ctx context.Context, tries int, request func() error) error {
	for try := 1; ; try++ {
		err := request()
		delay := max(commonly.AsError(err).RetryAfter, backoff.Delay(try, r.Second, 30*r.Second))
		if !commonly.Temporary(err) || try == tries || !backoff.Sleep(ctx, delay) {
			return err
		}
	}
}
