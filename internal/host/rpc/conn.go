package rpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
)

// A Conn exchanges messages with one peer. Any number of goroutines may send.
type Conn struct {
	in       *LineReader
	start    sync.Once
	received chan Message
	readErr  error // set before received is closed

	mu  sync.Mutex
	out io.Writer

	closed context.Context
	close  context.CancelCauseFunc
}

// NewConn returns a connection that reads from in and writes to out.
func NewConn(in io.Reader, out io.Writer) *Conn {
	c := &Conn{in: NewLineReader(in), out: out, received: make(chan Message)}
	c.closed, c.close = context.WithCancelCause(context.Background())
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

func (c *Conn) read() {
	defer close(c.received)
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
			c.Fail(orNull(m.ID), bad)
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
	c.Fail(orNull(m.ID), tooLong)
}

// NoID is the ID of an error that answers no known request.
func NoID() json.RawMessage { return json.RawMessage("null") }

func orNull(id json.RawMessage) json.RawMessage {
	if id == nil {
		return NoID()
	}
	return id
}

// Send writes a message. A failure closes the connection, and Receive
// reports it.
func (c *Conn) Send(m Message) {
	m.Version = "2.0"
	line, err := encode(m)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		_, err = c.out.Write(line)
	}
	if err != nil {
		c.close(err)
	}
}

// Reply answers a request with err if there is one, or else with result.
// A notification, whose ID is nil, gets no answer.
func (c *Conn) Reply(id json.RawMessage, result any, err error) {
	var encoded []byte
	if err == nil {
		encoded, err = encode(result)
	}
	if err != nil {
		c.Fail(id, err)
	} else if id != nil {
		c.Send(Message{ID: id, Result: encoded})
	}
}

// Fail answers a request with an error.
func (c *Conn) Fail(id json.RawMessage, err error) {
	if id != nil {
		c.Send(Message{ID: id, Error: AsError(err, CodeFailed)})
	}
}

// Notify sends a notification.
func (c *Conn) Notify(method string, params any) {
	encoded, err := encode(params)
	if err != nil {
		c.close(err)
		return
	}
	c.Send(Message{Method: method, Params: encoded})
}

// encode returns one line of JSON.
func encode(value any) ([]byte, error) {
	var line bytes.Buffer
	enc := json.NewEncoder(&line)
	enc.SetEscapeHTML(false)
	err := enc.Encode(value)
	return line.Bytes(), err
}

// Failure returns an error from Receive, unless it is an orderly end.
func Failure(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
