// Package event carries what happens in a sandbox to the log and to subscribers.
package event

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Kind says what happened.
type Kind string

// The kinds of event. Their names appear in the log.
const (
	Launched Kind = "launch"
	Exited   Kind = "exit"
	Changed  Kind = "policy"   // a grant came or went
	Allowed  Kind = "allowed"  // a connection
	Denied   Kind = "denied"   // a connection, or a write that usher could see fail
	Restored Kind = "restored" // a file replaced from outside was covered again
	Alert    Kind = "alert"    // a rule did not hold, and the user must know

	Requested Kind = "request" // something waits for the person
	Answered  Kind = "answer"  // it no longer does
)

// An Event is something that happened in a sandbox.
type Event struct {
	Time    time.Time    `json:"time"`
	Sandbox string       `json:"sandbox"`
	Kind    Kind         `json:"kind"`
	Message string       `json:"message"`
	Hint    string       `json:"hint,omitempty"`
	Host    string       `json:"host,omitempty"`
	Port    int          `json:"port,omitempty"`
	Path    string       `json:"path,omitempty"`
	Program string       `json:"program,omitempty"` // that tried a write
	Secret  string       `json:"secret,omitempty"`  // its name
	Push    *secret.Push `json:"push,omitempty"`
	Request string       `json:"request,omitempty"` // its id
	Stack   string       `json:"stack,omitempty"`   // of a panic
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
	// maxLogged bounds the distinct events of each kind that are logged under one
	// policy, so that a flood can push out neither other sandboxes nor an alert.
	maxLogged = 1000
)

// A Bus takes the events of one sandbox.
type Bus struct {
	dirs dirs.Dirs
	name string

	mu        sync.Mutex
	listeners map[*func(Event)]bool
	logged    map[Kind]map[string]bool
	refused   []Event
}

// NewBus returns the bus of the sandbox of that name.
func NewBus(d dirs.Dirs, name string) *Bus {
	return &Bus{dirs: d, name: name, listeners: make(map[*func(Event)]bool), logged: make(map[Kind]map[string]bool)}
}

// Subscribe calls f, maybe concurrently, for each event until it is cancelled.
// What caused the event waits for f, be that a connection, the watcher or the
// reply to a grant. So f must not wait on output or change the sandbox.
func (b *Bus) Subscribe(f func(Event)) (cancel func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners[&f] = true
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.listeners, &f)
	}
}

// Emit logs an event and hands it to each subscriber.
func (b *Bus) Emit(event Event) {
	event.Time, event.Sandbox = time.Now(), b.name
	b.mu.Lock()
	line, record := event, true
	switch event.Kind {
	case Changed:
		clear(b.logged)
	case Denied:
		b.refused = append(slices.DeleteFunc(b.refused, func(old Event) bool { return old.Message == event.Message }), event)
		b.refused = b.refused[max(0, len(b.refused)-maxRefusals):]
		fallthrough
	case Allowed, Restored, Alert:
		line, record = b.rateLimit(event)
	case Launched, Exited, Requested, Answered: // the queue bounds the last two
	}
	listeners := slices.Collect(maps.Keys(b.listeners))
	b.mu.Unlock()
	if record {
		appendLog(b.dirs, line)
	}
	for _, f := range listeners {
		(*f)(event)
	}
}

// rateLimit returns what to log for an event that a sandbox can cause at will.
func (b *Bus) rateLimit(event Event) (line Event, record bool) {
	seen := b.logged[event.Kind]
	if seen[event.Message] || len(seen) > maxLogged {
		return event, false
	}
	if seen == nil {
		seen = make(map[string]bool)
		b.logged[event.Kind] = seen
	}
	seen[event.Message] = true
	if len(seen) > maxLogged {
		message := fmt.Sprintf("more than %d different events of the kind %q; the rest are not logged until the policy changes", maxLogged, event.Kind)
		return Event{Time: event.Time, Sandbox: event.Sandbox, Kind: Alert, Message: message}, true
	}
	return event, true
}

// Refusals returns the latest distinct denials since a moment.
func (b *Bus) Refusals(since time.Time) []Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.refused), func(event Event) bool { return event.Time.Before(since) })
}
