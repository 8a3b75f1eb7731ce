package rpc

import (
	"bytes"
	"encoding/json"
)

// A Sender sends a connection's messages, from any number of goroutines.
type Sender struct {
	outbox *Outbox
	wait   bool // until the peer has taken each message
}

// Send writes a message. A failure closes the connection, and Receive
// reports it.
func (s Sender) Send(m Message) {
	m.Version = "2.0"
	line, err := encode(m)
	switch {
	case err != nil:
		s.outbox.fail(err)
	case s.wait:
		s.outbox.send(line)
	default:
		_, _ = s.outbox.Write(line)
	}
}

// Flush waits until the peer has taken every message, or sending has failed.
func (s Sender) Flush() { s.outbox.Flush() }

// Reply answers a request with err if there is one, or else with result.
// A notification, whose ID is nil, gets no answer.
func (s Sender) Reply(id json.RawMessage, result any, err error) {
	var encoded []byte
	if err == nil {
		encoded, err = encode(result)
	}
	if err != nil {
		s.Fail(id, err)
	} else if id != nil {
		s.Send(Message{ID: id, Result: encoded})
	}
}

// Fail answers a request with an error.
func (s Sender) Fail(id json.RawMessage, err error) {
	if id != nil {
		s.Send(Message{ID: id, Error: AsError(err, CodeFailed)})
	}
}

// Notify sends a notification.
func (s Sender) Notify(method string, params any) {
	encoded, err := encode(params)
	if err != nil {
		s.outbox.fail(err)
		return
	}
	s.Send(Message{Method: method, Params: encoded})
}

// encode returns one line of JSON.
func encode(value any) ([]byte, error) {
	var line bytes.Buffer
	enc := json.NewEncoder(&line)
	enc.SetEscapeHTML(false)
	err := enc.Encode(value)
	return line.Bytes(), err
}
