package rpc

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"
)

const (
	// maxUnread is how many bytes Write holds for a peer that does not read.
	maxUnread = 2 * MaxMessage
	// unreadTimeout is how long the peer then has to catch up.
	unreadTimeout = 10 * time.Second
)

var errUnread = errors.New("the peer left more than 32 MiB of messages unread")

// An Outbox writes to a peer in the background and in order. Code that reads
// the user's requests answers through one, so that a peer which has stopped
// reading cannot keep a revoke from being read.
type Outbox struct {
	out     io.Writer
	timeout time.Duration
	failed  chan struct{}

	mu      sync.Mutex
	queue   []outgoing // the first is being written
	unread  int        // bytes in the queue that no sender waits for
	failure error      // set before failed is closed
	onFail  func(error)
}

type outgoing struct {
	data    []byte
	counted int // toward unread
	written chan struct{}
}

// NewOutbox returns an Outbox that writes to out.
func NewOutbox(out io.Writer) *Outbox {
	return &Outbox{out: out, timeout: unreadTimeout, failed: make(chan struct{}), onFail: func(error) {}}
}

// Write queues p, and waits only if the peer is far behind. If the peer does
// not then catch up, the outbox fails and drops everything from there on.
func (o *Outbox) Write(p []byte) (int, error) {
	written, unread := o.add(bytes.Clone(p), len(p))
	if unread > maxUnread {
		giveUp := time.AfterFunc(o.timeout, func() { o.fail(errUnread) })
		defer giveUp.Stop()
		o.wait(written)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(p), o.failure
}

// Flush waits until all that is queued has been written, or the outbox fails.
func (o *Outbox) Flush() { o.send(nil) }

// send waits for its own write, so a slow peer slows the sender.
func (o *Outbox) send(data []byte) {
	written, _ := o.add(data, 0)
	o.wait(written)
}

func (o *Outbox) wait(written <-chan struct{}) {
	select {
	case <-written:
	case <-o.failed:
	}
}

func (o *Outbox) add(data []byte, counted int) (written <-chan struct{}, unread int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failure != nil {
		return o.failed, 0
	}
	next := outgoing{data, counted, make(chan struct{})}
	o.queue = append(o.queue, next)
	o.unread += counted
	if len(o.queue) == 1 {
		go o.drain(next)
	}
	return next.written, o.unread
}

func (o *Outbox) drain(first outgoing) {
	for next, more := first, true; more; next, more = o.advance() {
		if len(next.data) > 0 {
			if _, err := o.out.Write(next.data); err != nil {
				o.fail(err)
			}
		}
		close(next.written)
	}
}

// advance removes what has just been written, and returns what follows it.
func (o *Outbox) advance() (next outgoing, more bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failure != nil {
		return next, false
	}
	o.unread -= o.queue[0].counted
	o.queue[0] = outgoing{}
	o.queue = o.queue[1:]
	if len(o.queue) == 0 {
		return next, false
	}
	return o.queue[0], true
}

func (o *Outbox) fail(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failure == nil {
		o.failure, o.queue = err, nil
		o.onFail(err)
		close(o.failed)
	}
}
