// Package fair shares what the hub has little of, so that a client that is
// slow or greedy costs only itself.
package fair

import (
	"context"
	"sync"
)

// A Queue is a semaphore for each key. Those who wait for one key delay no
// other, and a key that is not in use takes no memory.
type Queue struct {
	perKey int

	mu    sync.Mutex
	byKey map[string]*semaphore
}

type semaphore struct {
	slots chan struct{}
	users int // those who hold a slot or wait for one
}

// NewQueue returns a queue that admits perKey holders of each key at a time.
func NewQueue(perKey int) *Queue {
	return &Queue{perKey: perKey, byKey: make(map[string]*semaphore)}
}

// Do waits for one of the key's slots, and holds it while fn runs.
func (q *Queue) Do(ctx context.Context, key string, fn func() error) error {
	s := q.join(key)
	defer q.leave(key, s)
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
		return fn()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *Queue) join(key string) *semaphore {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := q.byKey[key]
	if s == nil {
		s = &semaphore{slots: make(chan struct{}, q.perKey)}
		q.byKey[key] = s
	}
	s.users++
	return s
}

func (q *Queue) leave(key string, s *semaphore) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s.users--
	if s.users == 0 {
		delete(q.byKey, key)
	}
}
