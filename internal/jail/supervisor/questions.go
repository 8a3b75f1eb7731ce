//go:build unix

package supervisor

import (
	"sync"
	"time"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/sys/wire"
)

// questions are those of the gate that wait for usher.
type questions struct {
	conn *wire.Conn

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan jail.Answer
}

func (q *questions) ask(question jail.Question, patience time.Duration) (jail.Answer, bool) {
	answers := make(chan jail.Answer, 1)
	q.mu.Lock()
	q.last++
	id := q.last
	q.waiting[id] = answers
	q.mu.Unlock()
	defer q.answer(id, jail.Answer{})
	if q.conn.Send(Reply{ID: id, Event: Asked, Question: &question}) != nil {
		return jail.Answer{}, false
	}
	select {
	case answer := <-answers:
		return answer, true
	case <-time.After(patience):
		return jail.Answer{}, false
	}
}

func (q *questions) answer(id uint64, answer jail.Answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if answers := q.waiting[id]; answers != nil {
		answers <- answer
		delete(q.waiting, id)
	}
}
