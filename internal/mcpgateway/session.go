package mcpgateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/usher/usher/internal/sys/version"
)

const (
	// protocolVersion is the newest that nearly every server and agent speaks.
	protocolVersion = "2025-06-18"
	maxMessage      = 16 << 20
	noticeTimeout   = 5 * time.Second
)

// A link carries messages to and from one server, whatever its transport.
type link interface {
	Read(context.Context) (jsonrpc.Message, error)
	Write(context.Context, jsonrpc.Message) error
	Close() error
}

// A session is one life of a server. It numbers the calls itself, so that
// several clients can share it.
type session struct {
	link  link
	hello map[string]json.RawMessage // the result of initialize
	ended context.Context            // its cause says why
	end   context.CancelCauseFunc
	gone  chan struct{} // closed once the link is

	mu      sync.Mutex
	last    int
	pending map[jsonrpc.ID]chan *jsonrpc.Response
}

// newSession reads from the link until ctx or the link ends, and then closes
// it. The server's own requests and notifications go to unsolicited.
func (g *Gateway) newSession(ctx context.Context, l link, unsolicited func(*session, *jsonrpc.Request)) *session {
	s := &session{link: l, gone: make(chan struct{}), pending: make(map[jsonrpc.ID]chan *jsonrpc.Response)}
	s.ended, s.end = context.WithCancelCause(ctx)
	go func() {
		defer close(s.gone)
		defer l.Close()
		s.end(g.catch(func() error { return s.read(unsolicited) }))
	}()
	return s
}

func (s *session) read(unsolicited func(*session, *jsonrpc.Request)) error {
	for {
		message, err := s.link.Read(s.ended)
		if err != nil {
			return err
		}
		switch message := message.(type) {
		case *jsonrpc.Request:
			unsolicited(s, message)
		case *jsonrpc.Response:
			if reply := s.take(message.ID); reply != nil {
				reply <- message
			}
		}
	}
}

func (s *session) take(id jsonrpc.ID) chan *jsonrpc.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.pending, id)
	return s.pending[id]
}

// initialize does the handshake, once for all clients.
func (s *session) initialize(ctx context.Context) error {
	params := fmt.Sprintf(`{"protocolVersion":%q,"capabilities":{"roots":{},"elicitation":{}},"clientInfo":{"name":"usher","version":%q}}`,
		protocolVersion, version.String())
	reply, err := s.call(ctx, "initialize", json.RawMessage(params))
	if err != nil {
		return err
	}
	if reply.Error != nil {
		return fmt.Errorf("it refused the handshake: %w", reply.Error)
	}
	var agreed string
	if json.Unmarshal(reply.Result, &s.hello) != nil || json.Unmarshal(s.hello["protocolVersion"], &agreed) != nil {
		return errors.New("its answer to the handshake names no protocol version")
	}
	if remote, ok := s.link.(*remote); ok {
		remote.protocol.Store(&agreed)
	}
	return s.link.Write(ctx, &jsonrpc.Request{Method: "notifications/initialized"})
}

// call returns the server's response. If ctx ends first, the server is told.
func (s *session) call(ctx context.Context, method string, params json.RawMessage) (*jsonrpc.Response, error) {
	reply := make(chan *jsonrpc.Response, 1)
	s.mu.Lock()
	s.last++
	id, _ := jsonrpc.MakeID(float64(s.last)) // any number is an id
	s.pending[id] = reply
	s.mu.Unlock()
	defer s.take(id)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ended, cancel)()
	err := s.link.Write(ctx, &jsonrpc.Request{ID: id, Method: method, Params: params})
	if err != nil && ctx.Err() == nil {
		return nil, err
	}
	select {
	case response := <-reply:
		return response, nil
	case <-ctx.Done():
	}
	switch {
	case len(reply) > 0: // a server may answer and then exit
		return <-reply, nil
	case s.ended.Err() != nil:
		return nil, context.Cause(s.ended)
	case method != "initialize":
		s.send(&jsonrpc.Request{Method: "notifications/cancelled", Params: fmt.Appendf(nil, `{"requestId":%d}`, id.Raw())})
	}
	return nil, context.Cause(ctx)
}

// send writes a message that gets no answer. If that fails, so does the next call.
func (s *session) send(message jsonrpc.Message) {
	ctx, cancel := context.WithTimeout(s.ended, noticeTimeout)
	defer cancel()
	_ = s.link.Write(ctx, message)
}
