package egress

import (
	"slices"
	"sync"
	"time"
)

const (
	maxIdle     = 32
	idleTimeout = 30 * time.Second
)

// idlePool keeps plain HTTP connections to servers for the next request.
type idlePool struct {
	mu      sync.Mutex
	entries []idleConn // oldest first
}

type idleConn struct {
	*serverConn
	expiry *time.Timer
}

func (s *idlePool) put(l *serverConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.entries) == maxIdle {
		s.entries[0].expiry.Reset(0)
		s.entries = slices.Delete(s.entries, 0, 1)
	}
	s.entries = append(s.entries, idleConn{l, time.AfterFunc(idleTimeout, func() { l.Close() })})
}

// take returns the most recently used connection to t, or nil.
func (s *idlePool) take(t target) *serverConn {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, e := range slices.Backward(s.entries) {
		if e.target == t && e.expiry.Stop() {
			s.entries = slices.Delete(s.entries, i, i+1)
			return e.serverConn
		}
	}
	return nil
}

func (s *idlePool) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		e.expiry.Stop()
		abort(e.serverConn)
	}
	s.entries = nil
}
