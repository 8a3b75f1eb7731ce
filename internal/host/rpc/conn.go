package rpc

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
)

// A Conn exchanges messages with one peer. Any number of goroutines may send.
type Conn struct {
	in       *bufio.Reader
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
	c := &Conn{in: bufio.NewReaderSize(in, 64<<10), out: out, received: make(chan Message)}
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
		line, c.readErr = c.readLine()
		if errors.Is(c.readErr, bufio.ErrTooLong) {
			c.refuseLong(head(line))
			c.readErr = c.skipLine()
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
	tooLong := Errorf(CodeInvalidRequest, "the message is over the limit of %d MiB", MaxMessage>>20)
	if m.ID != nil && m.Result != nil { // the ID is one of ours
		c.deliver(Message{ID: m.ID, Error: tooLong})
		m.ID = nil
	}
	c.Fail(orNull(m.ID), tooLong)
}

// readLine returns only the start of a line that is too long, and leaves at
// least its newline unread.
func (c *Conn) readLine() ([]byte, error) {
	var parts [][]byte
	for size := 0; ; {
		part, err := c.in.ReadSlice('\n')
		if size += len(bytes.TrimSuffix(part, []byte("\n"))); size > MaxMessage {
			if err == nil {
				_ = c.in.UnreadByte() // cannot fail after a read
			}
			return parts[0], bufio.ErrTooLong
		}
		if parts == nil && err == nil {
			return part, nil
		}
		if parts = append(parts, bytes.Clone(part)); !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.Join(parts, nil), err
		}
	}
}

func (c *Conn) skipLine() error {
	for {
		if _, err := c.in.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

func orNull(id json.RawMessage) json.RawMessage {
	if id == nil {
		return json.RawMessage("null")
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
