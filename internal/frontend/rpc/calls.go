package rpc

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/usher/usher/internal/sys/panics"
)

const (
	// MaxRunning is how many requests of one peer run at once.
	MaxRunning = 64
	// Further requests wait their turn, up to these bounds. Past them they are
	// refused, since not reading on would leave a cancellation unread too.
	maxPending      = 1024
	maxPendingBytes = 8 * MaxMessage
)

// A Backlog counts the requests that have no answer yet. The zero value is
// ready for use.
type Backlog struct {
	mu    sync.Mutex
	calls map[string]call
	bytes int
}

type call struct {
	size   int
	cancel context.CancelFunc
}

// Add admits a request, unless its ID is in use or the backlog is full.
func (b *Backlog) Add(m Message, cancel context.CancelFunc) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, used := b.calls[string(m.ID)]; used {
		return Errorf(CodeInvalidRequest, "id %s belongs to a request that is still running", m.ID)
	}
	if len(b.calls) >= maxPending || b.bytes+len(m.Params) > maxPendingBytes {
		return Errorf(CodeBusy, "over the limit of %d unanswered requests or %d MiB; wait for some answers", maxPending, maxPendingBytes>>20)
	}
	if b.calls == nil {
		b.calls = make(map[string]call)
	}
	b.calls[string(m.ID)] = call{len(m.Params), cancel}
	b.bytes += len(m.Params)
	return nil
}

// Remove forgets a request, and reports whether it was there.
func (b *Backlog) Remove(id json.RawMessage) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	c, found := b.calls[string(id)]
	b.bytes -= c.size
	delete(b.calls, string(id))
	return found
}

// Cancel calls the function that a request was added with, and reports
// whether it was there.
func (b *Backlog) Cancel(id json.RawMessage) bool {
	b.mu.Lock()
	c, found := b.calls[string(id)]
	b.mu.Unlock()
	if found {
		c.cancel()
	}
	return found
}

// Calls runs a peer's requests concurrently, and answers them.
type Calls struct {
	conn    *Conn
	backlog Backlog
	slots   chan struct{}
	running sync.WaitGroup
}

// NewCalls returns a Calls that answers on conn.
func NewCalls(conn *Conn) *Calls { return &Calls{conn: conn, slots: make(chan struct{}, MaxRunning)} }

// Go runs a request in the background. Work that nobody waits for cannot be
// counted or cancelled, so a notification is refused.
func (c *Calls) Go(ctx context.Context, m Message, run func(context.Context) (any, error)) {
	if m.ID == nil {
		c.conn.Queued.Fail(NoID(), Errorf(CodeInvalidRequest, "%s is a request, and needs an id", m.Method))
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	if err := c.backlog.Add(m, cancel); err != nil {
		cancel()
		c.conn.Queued.Fail(m.ID, err)
		return
	}
	c.running.Go(func() {
		defer cancel()
		var result any
		var err error
		select {
		case c.slots <- struct{}{}:
			// Held until the answer is out, so unread answers are bounded too.
			defer func() { <-c.slots }()
			result, err = c.run(ctx, run)
		case <-ctx.Done():
			err = ctx.Err()
		}
		c.backlog.Remove(m.ID)
		c.conn.Reply(m.ID, result, err)
	})
}

func (c *Calls) run(ctx context.Context, run func(context.Context) (any, error)) (result any, err error) {
	defer panics.Recover(func(bug *panics.Error) {
		c.conn.OnPanic(bug)
		err = AsError(bug, CodeInternal)
	})
	return run(ctx)
}

// Cancel ends a request's context, and reports whether it was unanswered.
func (c *Calls) Cancel(id json.RawMessage) bool { return c.backlog.Cancel(id) }

// Wait returns when every request has its answer.
func (c *Calls) Wait() { c.running.Wait() }
