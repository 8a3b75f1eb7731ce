package seat

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/backoff"
)

const presenceEvery = 30 // seconds

// announce does for a seat that runs by hand what the daemon's heartbeats do
// for the others, until stop is called.
func (r *runner) announce(ctx context.Context) (stop func()) {
	var latest atomic.Pointer[commonly.SeatState]
	changed := make(chan struct{}, 1)
	r.Report = func(state commonly.SeatState) {
		latest.Store(&state)
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	send := func(ctx context.Context) {
		if state := latest.Load(); state != nil && r.client.HasTurns() {
			_ = r.client.ReportSeat(ctx, *state) // the poll logs a server's trouble
		}
	}
	running, cancel := context.WithCancel(ctx)
	var task sync.WaitGroup
	task.Go(func() {
		_, _ = r.client.Installations(running) // any reply shows what the server takes, and a poll's comes late
		for backoff.Sleep(running, r.Second/10) {
			select {
			case <-changed:
			case <-time.After(presenceEvery * r.Second):
			case <-running.Done():
			}
			r.contain(func() { send(running) })
		}
	})
	return func() {
		cancel()
		task.Wait()
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), gracePeriod)
		defer cancel()
		latest.Store(new(r.seat.State()))
		send(last)
	}
}
