package rpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/usher/usher/internal/sys/panics"
)

// A Conn exchanges messages with one peer. Its own Sender waits for the peer to
// read, so that nothing piles up.
type Conn struct {
	Sender
	// Queued does not wait. It is for the goroutine that reads requests.
	Queued Sender
	// OnPanic logs a panic that was met while serving the peer. Set it before
	// the first Receive.
	OnPanic func(*panics.Error)

	in       *LineReader
	start    sync.Once
	received chan Message
	readErr  error // set before received is closed

	closed context.Context
	close  context.CancelCauseFunc
}

// NewConn returns a connection that reads from in and writes to out.
func NewConn(in io.Reader, out io.Writer) *Conn {
	outbox := NewOutbox(out)
	c := &Conn{
		Sender: Sender{outbox: outbox, wait: true}, Queued: Sender{outbox: outbox}, OnPanic: func(*panics.Error) {},
		in: NewLineReader(in), received: make(chan Message),
	}
	c.closed, c.close = context.WithCancelCause(context.Background())
	outbox.onFail = c.close
	return c
}

// Close makes Receive return. The streams stay open.
func (c *Conn) Close() { c.close(io.EOF) }

// Receive returns the next well-formed message, having answered all others
// with an error. It returns io.EOF at the end of input.
func (c *Conn) Receive(ctx context.Context) (Message, error) {
	// Standard input cannot be interrupted, so it is read elsewhere.
	c.start.Do(func() { go c.read() })
	select {
	case m, ok := <-c.received:
		if !ok {
			return m, c.readErr
		}
		return m, nil
	case <-c.closed.Done():
		return Message{}, context.Cause(c.closed)
	case <-ctx.Done():
		return Message{}, ctx.Err()
	}
}

// Handle runs the code that serves one message. If that panics, the message
// is answered with an error and the connection goes on.
func (c *Conn) Handle(m Message, serve func()) {
	defer panics.Recover(func(bug *panics.Error) {
		c.OnPanic(bug)
		if m.Method != "" {
			c.Queued.Fail(m.ID, AsError(bug, CodeInternal))
		}
	})
	serve()
}

func (c *Conn) read() {
	defer close(c.received)
	defer panics.Recover(func(bug *panics.Error) {
		c.OnPanic(bug)
		c.Queued.Fail(NoID(), AsError(bug, CodeInternal))
		c.readErr = bug
	})
	for c.readErr == nil {
		var line []byte
		line, c.readErr = c.in.Next()
		if errors.Is(c.readErr, ErrTooLong) {
			c.refuseLong(head(line))
			c.readErr = nil
			continue
		}
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))); len(line) == 0 {
			continue
		}
		if m, bad := parse(line); bad != nil {
			c.Queued.Fail(orNull(m.ID), bad)
		} else {
			c.deliver(m)
		}
	}
}

func (c *Conn) deliver(m Message) {
	select {
	case c.received <- m:
	case <-c.closed.Done():
	}
}

func (c *Conn) refuseLong(m Message) {
	tooLong := AsError(ErrTooLong, CodeInvalidRequest)
	if m.ID != nil && m.Result != nil { // the ID is one of ours
		c.deliver(Message{ID: m.ID, Error: tooLong})
		m.ID = nil
	}
	c.Queued.Fail(orNull(m.ID), tooLong)
}

// NoID is the ID of an error that answers no known request.
func NoID() json.RawMessage { return json.RawMessage("null") }

func orNull(id json.RawMessage) json.RawMessage {
	if id == nil {
		return NoID()
	}
	return id
}

// Failure returns an error from Receive, unless it is an orderly end.
func Failure(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
