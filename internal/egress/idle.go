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

// idleLinks keeps plain HTTP connections to servers for the next request.
type idleLinks struct {
	mu      sync.Mutex
	entries []idleLink // oldest first
}

type idleLink struct {
	*link
	expiry *time.Timer
}

func (s *idleLinks) put(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.entries) == maxIdle {
		s.entries[0].expiry.Reset(0)
		s.entries = slices.Delete(s.entries, 0, 1)
	}
	s.entries = append(s.entries, idleLink{l, time.AfterFunc(idleTimeout, func() { l.Close() })})
}

// take returns the most recently used link to t, or nil.
func (s *idleLinks) take(t target) *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, e := range slices.Backward(s.entries) {
		if e.target == t && e.expiry.Stop() {
			s.entries = slices.Delete(s.entries, i, i+1)
			return e.link
		}
	}
	return nil
}

func (s *idleLinks) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		e.expiry.Stop()
		abort(e.link)
	}
	s.entries = nil
}
