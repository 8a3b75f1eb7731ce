package daemon

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"sync"
	"time"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/sys/backoff"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/statefile"
)

// One heartbeat holds no more than an instance keeps, or than the hub reads.
const (
	beatRows  = 100
	beatBytes = 512 << 10
)

// A reporter tells the status file and the server how the seats are.
type reporter struct {
	*daemon
	seed     maphash.Seed
	sent     map[string]uint64 // a hash of each row that the hub has; nil if unknown
	stopping bool
}

func newReporter(d *daemon) *reporter { return &reporter{daemon: d, seed: maphash.MakeSeed()} }

// run reports each change, and sends a heartbeat at every interval. The file
// has a loop of its own, so that it stays true while the server stalls.
func (r *reporter) run(ctx context.Context) {
	saved := make(chan struct{}, 1)
	var saver sync.WaitGroup
	defer saver.Wait()
	saver.Go(func() {
		for ok := true; ok; ok = backoff.Sleep(ctx, r.minPause()) {
			select {
			case <-r.changed:
				r.save()
				signal(saved)
			case <-ctx.Done():
			}
		}
	})
	tick := time.NewTicker(r.Interval)
	defer tick.Stop()
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-saved:
		case <-tick.C:
		}
		pause := r.minPause()
		if err := r.heartbeat(ctx); err != nil && ctx.Err() == nil {
			failures++
			if failures == 1 {
				r.Log.Warn("cannot send a heartbeat", "error", err)
			}
			pause = max(commonly.AsError(err).RetryAfter, backoff.Delay(failures, min(time.Second, r.Interval), r.Interval))
			signal(saved)
		} else {
			failures = 0
			if !r.client.IsHub() {
				pause = min(r.Interval, 5*time.Second) // an instance allows few requests
			}
		}
		backoff.Sleep(ctx, pause)
	}
}

// minPause is the least time between reports. It grows with the seats, as their cost does.
func (r *reporter) minPause() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(250, time.Duration(len(r.slots))) * r.Second / 1000
}

// report saves and sends the status once, for a daemon that is stopping.
func (r *reporter) report(ctx context.Context) {
	r.save()
	if err := r.heartbeat(ctx); err != nil {
		r.Log.Warn("cannot send a heartbeat", "error", err)
	}
}

func (r *reporter) save() {
	if !r.hasList.Load() {
		return // the file is all that is known of the seats
	}
	if err := statefile.WriteCache(statusFile(r.Dirs), r.status()); err != nil {
		r.Log.Warn("`usher daemon status` will be out of date", "error", err)
	}
}

// heartbeat sends an instance its first rows. The hub gets them all, and from then
// on those that changed.
func (r *reporter) heartbeat(ctx context.Context) (err error) {
	defer panics.Recover(func(bug *panics.Error) { err = seat.LogPanic(r.Log, bug) })
	beat := commonly.Heartbeat{Host: platform(), Inventory: r.inventory()}
	seats := r.status().Seats
	hashes, sizes := make(map[string]uint64, len(seats)), make(map[string]int, len(seats))
	for _, s := range seats {
		data, _ := json.Marshal(s) // strings and numbers always encode
		hashes[s.Key], sizes[s.Key] = maphash.Bytes(r.seed, data), len(data)
	}
	sent := r.sent
	r.sent = nil
	beat.Partial = sent != nil && r.client.IsHub()
	for key := range sent {
		if _, kept := hashes[key]; !kept {
			beat.Partial = false
		}
	}
	if r.hasList.Load() && !beat.Partial {
		beat.Agents = []commonly.SeatState{}
	}
	onlyChanged, size := beat.Partial, 0
	for _, s := range seats {
		if onlyChanged && sent[s.Key] == hashes[s.Key] {
			continue
		}
		if len(beat.Agents) == beatRows || size+sizes[s.Key] > beatBytes {
			if err := r.client.Heartbeat(ctx, r.machine.ID, beat); err != nil || !r.client.IsHub() {
				return err
			}
			beat.Agents, beat.Partial, size = nil, true, 0
		}
		beat.Agents, size = append(beat.Agents, s.SeatState), size+sizes[s.Key]
	}
	beat.Stopping = r.stopping
	err = r.client.Heartbeat(ctx, r.machine.ID, beat)
	if err == nil && (beat.Agents != nil || onlyChanged) {
		r.sent = hashes
	}
	return err
}

func (r *reporter) inventory() []commonly.Harness {
	var all []commonly.Harness
	for _, name := range agent.Names() {
		_, err := r.site.Adapter(name)
		all = append(all, commonly.Harness{Harness: name, Installed: err == nil})
	}
	return all
}
