package sandbox

import (
	"context"
	"sync"
	"time"

	"github.com/usher/usher/internal/sys/panics"
)

// A refused connection waits for a person who is attached. If no answer comes,
// the person is evidently not looking, so for a while no other waits either.
const (
	holdBriefly = 10 * time.Second
	holdAtMost  = time.Minute // while the person looks at the requests
)

// attendants are the front ends at which a person can answer.
type attendants struct {
	mu        sync.Mutex
	all       map[*attendant]bool
	looking   int
	heldSince time.Time // when a connection began to wait, with no answer since
}

type attendant struct {
	ctx   context.Context
	show  func(context.Context, Request)
	shown map[string]context.CancelFunc
}

// Attend says that a person is attached, until leave is called: refused
// connections, and commands that ask, now wait for an answer. show runs in a
// goroutine of its own, once for each request that waits or comes. Its context
// ends when that request is settled.
func (s *Sandbox) Attend(show func(context.Context, Request)) (leave func()) {
	ctx, cancel := context.WithCancel(context.Background())
	a := &attendant{ctx: ctx, shown: make(map[string]context.CancelFunc), show: func(ctx context.Context, r Request) {
		defer panics.Recover(s.ReportPanic)
		show(ctx, r)
	}}
	all := &s.attendants
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.all == nil {
		all.all = make(map[*attendant]bool)
	}
	all.all[a] = true
	go func() { // stores are read off the launch path
		all.mu.Lock()
		defer all.mu.Unlock()
		for _, r := range s.Requests() {
			a.tell(r)
		}
	}()
	return func() {
		cancel()
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.all, a)
	}
}

// Consider says that the person is looking at the requests, until done is
// called. Connections wait longer meanwhile.
func (s *Sandbox) Consider() (done func()) {
	add := func(n int) {
		s.attendants.mu.Lock()
		defer s.attendants.mu.Unlock()
		s.attendants.looking += n
	}
	add(1)
	return func() { add(-1) }
}

func (a *attendant) tell(r Request) {
	if a.shown[r.ID] == nil && a.ctx.Err() == nil {
		var ctx context.Context
		ctx, a.shown[r.ID] = context.WithCancel(a.ctx)
		go a.show(ctx, r)
	}
}

func (all *attendants) tell(r Request) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for a := range all.all {
		a.tell(r)
	}
}

func (all *attendants) settled(id string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.heldSince = time.Time{}
	for a := range all.all {
		if cancel := a.shown[id]; cancel != nil {
			cancel()
			delete(a.shown, id)
		}
	}
}

func (all *attendants) present() bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return len(all.all) > 0
}

// hold reports whether answered is closed within the time that a connection may wait.
func (all *attendants) hold(ctx context.Context, answered <-chan struct{}) bool {
	began := time.Now()
	for first := true; all.mayWait(first) && time.Since(began) < holdAtMost; first = false {
		select {
		case <-answered:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(time.Second / 4):
		}
	}
	select {
	case <-answered:
		return true
	default:
		return false
	}
}

func (all *attendants) mayWait(first bool) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.heldSince.IsZero() || first && time.Since(all.heldSince) > holdAtMost {
		all.heldSince = time.Now()
	}
	return len(all.all) > 0 && (all.looking > 0 || time.Since(all.heldSince) < holdBriefly)
}
