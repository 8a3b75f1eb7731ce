package sandbox

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/dirs"
	"github.com/usher/usher/internal/panics"
)

// An EventKind says what happened.
type EventKind string

// The kinds of event. Their names appear in the log.
const (
	Launched EventKind = "launch"
	Exited   EventKind = "exit"
	Changed  EventKind = "policy"   // a grant came or went
	Allowed  EventKind = "allowed"  // a connection
	Denied   EventKind = "denied"   // a connection, or a write that usher could see fail
	Restored EventKind = "restored" // a file replaced from outside was covered again
	Alert    EventKind = "alert"    // a rule did not hold, and the user must know
)

// An Event is something that happened in a sandbox.
type Event struct {
	Time    time.Time `json:"time"`
	Sandbox string    `json:"sandbox"`
	Kind    EventKind `json:"kind"`
	Message string    `json:"message"`
	Hint    string    `json:"hint,omitempty"`
	Host    string    `json:"host,omitempty"`
	Port    int       `json:"port,omitempty"`
	Path    string    `json:"path,omitempty"`
	Stack   string    `json:"stack,omitempty"` // of a panic
}

// Text returns the message with its hint.
func (e Event) Text() string {
	if e.Hint == "" {
		return e.Message
	}
	return e.Message + "; " + e.Hint
}

const (
	maxRefusals = 20
	maxQueued   = 256             // alerts that wait for a reader
	lastAlerts  = 5 * time.Second // for it to take them, at the end
	// maxLogged bounds the distinct events of each kind that are logged under one
	// policy, so that a flood can push out neither other sandboxes nor an alert.
	maxLogged = 1000
)

type events struct {
	dirs dirs.Dirs
	name string

	mu        sync.Mutex
	listeners map[*func(Event)]bool
	logged    map[EventKind]map[string]bool
	refused   []Event
}

func newEvents(d dirs.Dirs, name string) *events {
	return &events{dirs: d, name: name, listeners: make(map[*func(Event)]bool), logged: make(map[EventKind]map[string]bool)}
}

// Subscribe calls f, maybe concurrently, for each event until it is cancelled.
// What caused the event waits for f, be that a connection, the watcher or the
// reply to a grant. So f must not wait on output or change the sandbox.
func (s *Sandbox) Subscribe(f func(Event)) (cancel func()) {
	e := s.events
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners[&f] = true
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.listeners, &f)
	}
}

// OnAlert calls f for each alert, in order, until the sandbox closes. Nothing
// that enforces waits for it: alerts that it cannot take are only in the log.
func (s *Sandbox) OnAlert(f func(Event)) {
	queue, closing, done := make(chan Event, maxQueued), make(chan struct{}), make(chan struct{})
	var dropped atomic.Int64
	s.Subscribe(func(e Event) {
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
	s.onClose(func() error {
		close(closing)
		select {
		case <-done:
		case <-time.After(lastAlerts):
		}
		return nil
	})
}

// catch runs f, and reports a panic in it besides returning it.
func (s *Sandbox) catch(f func() error) (err error) {
	defer panics.Recover(func(bug *panics.Error) {
		s.ReportPanic(bug)
		err = bug
	})
	return f()
}

// ReportPanic logs a bug that was met while serving the sandbox, and alerts the user.
func (s *Sandbox) ReportPanic(bug *panics.Error) {
	s.events.emit(Event{Kind: Alert, Message: bug.Error(), Hint: "usher log --json has its stack", Stack: bug.Stack})
}

func (e *events) emit(event Event) {
	event.Time, event.Sandbox = time.Now(), e.name
	e.mu.Lock()
	line, record := event, true
	switch event.Kind {
	case Changed:
		clear(e.logged)
	case Denied:
		e.refused = append(slices.DeleteFunc(e.refused, func(old Event) bool { return old.Message == event.Message }), event)
		e.refused = e.refused[max(0, len(e.refused)-maxRefusals):]
		fallthrough
	case Allowed, Restored, Alert:
		line, record = e.ration(event)
	case Launched, Exited:
	}
	listeners := slices.Collect(maps.Keys(e.listeners))
	e.mu.Unlock()
	if record {
		appendLog(e.dirs, line)
	}
	for _, f := range listeners {
		(*f)(event)
	}
}

// ration returns what to log for an event that a sandbox can cause at will.
func (e *events) ration(event Event) (line Event, record bool) {
	seen := e.logged[event.Kind]
	if seen[event.Message] || len(seen) > maxLogged {
		return event, false
	}
	if seen == nil {
		seen = make(map[string]bool)
		e.logged[event.Kind] = seen
	}
	if seen[event.Message] = true; len(seen) > maxLogged {
		message := fmt.Sprintf("more than %d different events of the kind %q; the rest are not logged until the policy changes", maxLogged, event.Kind)
		return Event{Time: event.Time, Sandbox: event.Sandbox, Kind: Alert, Message: message}, true
	}
	return event, true
}

func (e *events) refusals(since time.Time) []Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(e.refused), func(event Event) bool { return event.Time.Before(since) })
}
