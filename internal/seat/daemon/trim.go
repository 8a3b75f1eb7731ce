package daemon

import (
	"context"
	"runtime/debug"
	"time"
)

const (
	// quietTime is how long no seat may change state before memory is given back.
	quietTime = 5 * time.Second
	// quietGrowth is how far, in percent, the heap may then grow between collections.
	quietGrowth = 35
)

// trimWhenQuiet gives back what a burst of turns left behind. An idle process
// seldom collects garbage, so it would keep its peak for many minutes.
func (d *daemon) trimWhenQuiet(ctx context.Context) {
	for restore := func() {}; ; {
		select {
		case <-ctx.Done():
		case <-d.active:
		}
		restore()
		if !d.awaitQuiet(ctx) {
			return
		}
		usual := debug.SetGCPercent(quietGrowth)
		restore = func() { debug.SetGCPercent(usual) }
		debug.FreeOSMemory()
	}
}

func (d *daemon) awaitQuiet(ctx context.Context) bool {
	for {
		select {
		case <-ctx.Done():
			return false
		case <-d.active:
		case <-time.After(quietTime):
			return true
		}
	}
}
