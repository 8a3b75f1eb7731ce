package event

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/sys/panics"
)

const (
	maxQueued  = 256             // alerts that wait for a reader
	lastAlerts = 5 * time.Second // for it to take them, at the end
)

// OnAlert calls f for each alert, in order, until stop is called. Nothing
// that enforces waits for it: alerts that it cannot take are only in the log.
func (b *Bus) OnAlert(f func(Event)) (stop func()) {
	queue, closing, done := make(chan Event, maxQueued), make(chan struct{}), make(chan struct{})
	var dropped atomic.Int64
	b.Subscribe(func(e Event) {
		if e.Kind != Alert {
			return
		}
		select {
		case queue <- e:
		default:
			dropped.Add(1)
		}
	})
	go func() {
		defer close(done)
		for open := true; open || len(queue) > 0; {
			select {
			case e := <-queue:
				f(e)
			case <-closing:
				open = false
			}
			if len(queue) == 0 && dropped.Load() > 0 {
				f(Event{Kind: Alert, Message: fmt.Sprintf("%d more alerts were not shown", dropped.Swap(0)), Hint: "see usher log"})
			}
		}
	}()
	return func() {
		close(closing)
		select {
		case <-done:
		case <-time.After(lastAlerts):
		}
	}
}

// ReportPanic logs a bug that was met while serving the sandbox, and alerts the user.
func (b *Bus) ReportPanic(bug *panics.Error) {
	b.Emit(Event{Kind: Alert, Message: bug.Error(), Hint: "usher log --json has its stack", Stack: bug.Stack})
}

// Catch runs f, and reports a panic in it besides returning it.
func (b *Bus) Catch(f func() error) (err error) {
	defer panics.Recover(func(bug *panics.Error) {
		b.ReportPanic(bug)
		err = bug
	})
	return f()
}
