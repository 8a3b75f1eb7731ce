package request

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// MaxPending bounds the requests of each kind, apart for those that a
	// command asked for and those that refusals filed. So a flood of one sort
	// leaves room for the others. Past it, new ones are turned away.
	MaxPending = 50
	maxReason  = 300 // bytes
	maxMuted   = 1000
)

// Why a request was not filed.
var (
	ErrFull  = fmt.Errorf("%d requests of this kind are waiting already, which is the limit; wait for the answers", MaxPending)
	ErrMuted = errors.New("the user has denied it")
)

// A Verdict says how a request left the queue.
type Verdict string

// The verdicts.
const (
	Granted   Verdict = "granted"
	Denied    Verdict = "denied"
	Abandoned Verdict = "abandoned" // the sandbox has ended
)

// A Ticket follows one request. All who ask for the same share it.
type Ticket struct {
	ID      string
	request Request
	verdict Verdict
	done    chan struct{}
}

// Done is closed once the request has left the queue.
func (t *Ticket) Done() <-chan struct{} { return t.done }

// Verdict waits for Done.
func (t *Ticket) Verdict() Verdict {
	<-t.done
	return t.verdict
}

// A Queue holds the requests of one running sandbox, oldest first.
type Queue struct {
	// NewID names a request that is new.
	NewID func(Request) (string, error)

	mu      sync.Mutex
	tickets []*Ticket
	muted   []Request // denied, so refusals do not file them again
	closed  bool
}

// File adds a request, or merges it into the one that asks for the same. It
// returns the request as it now is, and whether that is news to the person.
func (q *Queue) File(r Request) (_ *Ticket, _ Request, news bool, err error) {
	if len(r.Reason) > maxReason {
		r.Reason = r.Reason[:maxReason] + "..."
	}
	r.Reason = strings.Clone(strings.ToValidUTF8(r.Reason, "")) // a part of a long text would keep all of it
	r.Target = strings.Clone(r.Target)
	q.mu.Lock()
	defer q.mu.Unlock()
	alike := 0
	for _, t := range q.tickets {
		if old := &t.request; old.Same(r) {
			old.Count++
			// A command's reason replaces usher's, once. After that, what the person reads stays.
			news = r.Asked && !old.Asked
			if news {
				old.Asked, old.Reason = true, r.Reason
			}
			return t, *old, news, nil
		} else if old.Kind == r.Kind && old.Asked == r.Asked {
			alike++
		}
	}
	switch {
	case q.closed:
		return nil, r, false, errors.New("the sandbox is ending")
	case !r.Asked && slices.ContainsFunc(q.muted, r.Same):
		return nil, r, false, ErrMuted
	case alike >= MaxPending || len(q.tickets) >= 8*MaxPending:
		return nil, r, false, ErrFull
	}
	if r.ID, err = q.NewID(r); err != nil {
		return nil, r, false, err
	}
	r.Count, r.Time = 1, time.Now()
	t := &Ticket{ID: r.ID, request: r, done: make(chan struct{})}
	q.tickets = append(q.tickets, t)
	return t, r, true, nil
}

// List returns the requests that wait.
func (q *Queue) List() []Request {
	q.mu.Lock()
	defer q.mu.Unlock()
	all := make([]Request, len(q.tickets))
	for i, t := range q.tickets {
		all[i] = t.request
	}
	return all
}

// Settle takes a request out of the queue. It reports whether that was waiting.
func (q *Queue) Settle(id string, verdict Verdict) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.tickets, func(t *Ticket) bool { return t.ID == id })
	if i < 0 {
		return false
	}
	t := q.tickets[i]
	q.tickets = slices.Delete(q.tickets, i, i+1)
	if verdict == Denied {
		q.muted = append(q.muted[max(0, len(q.muted)-maxMuted+1):], t.request)
	}
	t.verdict = verdict
	close(t.done)
	return true
}

// Close abandons the requests that wait, and returns them.
func (q *Queue) Close() []Request {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	left := q.List()
	for _, r := range left {
		q.Settle(r.ID, Abandoned)
	}
	return left
}
