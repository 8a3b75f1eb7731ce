package daemon

import (
	"context"
	"runtime"
	"runtime/debug"
	"time"
)

// quietTime is how long no seat may change state before memory is given back.
const quietTime = 5 * time.Second

// trimWhenQuiet gives back what a burst of turns left behind. An idle process
// seldom collects garbage, so it would keep its peak for many minutes.
func (d *daemon) trimWhenQuiet(ctx context.Context) {
	var quiet <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.active:
			quiet = time.After(quietTime)
		case <-quiet:
			// A turn leaves its seat a large stack, which each collection only halves.
			runtime.GC()
			runtime.GC()
			debug.FreeOSMemory()
		}
	}
}
