package mcpgateway

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

const (
	maxStreams = 128 // open requests to one server
	maxBacklog = 64  // messages that wait for one of them
)

// A stream is an open HTTP request, on which a client can be sent messages.
type stream struct {
	client string     // its session's id
	call   jsonrpc.ID // not valid for a client that only listens
	cancel context.CancelFunc
	events chan *jsonrpc.Request
	queued atomic.Int64 // bytes in events
}

// clients are the open streams of one server, oldest first.
type clients struct {
	mu      sync.Mutex
	streams []*stream
}

// open returns nil when there are too many.
func (c *clients) open(client string, call jsonrpc.ID, cancel context.CancelFunc) *stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.streams) >= maxStreams {
		return nil
	}
	s := &stream{client: client, call: call, cancel: cancel, events: make(chan *jsonrpc.Request, maxBacklog)}
	c.streams = append(c.streams, s)
	return s
}

func (c *clients) close(s *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams = slices.DeleteFunc(c.streams, func(other *stream) bool { return other == s })
}

func (c *clients) cancel(client string, call jsonrpc.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.streams {
		if s.client == client && s.call == call && call.IsValid() {
			s.cancel()
		}
	}
}

// likeliest returns the streams with the newest call first and the listeners
// last. A server's message does not say which call it belongs to.
func (c *clients) likeliest() []*stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	var calls, listeners []*stream
	for _, s := range slices.Backward(c.streams) {
		if s.call.IsValid() {
			calls = append(calls, s)
		} else {
			listeners = append(listeners, s)
		}
	}
	return append(calls, listeners...)
}

// notify tells each client once. One that does not read misses the news.
func (c *clients) notify(notification *jsonrpc.Request) {
	told := make(map[string]bool)
	for _, s := range c.likeliest() {
		told[s.client] = told[s.client] || s.offer(notification)
	}
}

// ask hands a request to one client, and reports whether there was one.
func (c *clients) ask(request *jsonrpc.Request) bool {
	return slices.ContainsFunc(c.likeliest(), func(s *stream) bool { return s.offer(request) })
}

func (s *stream) offer(message *jsonrpc.Request) bool {
	if s.queued.Load() >= maxMessage {
		return false
	}
	select {
	case s.events <- message:
		s.queued.Add(size(message))
		return true
	default:
		return false
	}
}

// taken makes room for more, once a message has been received from events.
func (s *stream) taken(message *jsonrpc.Request) *jsonrpc.Request {
	s.queued.Add(-size(message))
	return message
}

func size(message *jsonrpc.Request) int64 {
	id, _ := message.ID.Raw().(string)
	return int64(len(id) + len(message.Method) + len(message.Params))
}
