package serve

import (
	"context"
	"time"

	"github.com/usher/usher/internal/frontend/rpc"
)

const (
	// writeGrace is how long an earlier fs/write can keep a revoke waiting.
	writeGrace = time.Second
	// maxLookahead bounds the bytes of the messages that wait their turn.
	maxLookahead = 8 * rpc.MaxMessage
)

// A lookahead reads on while an fs/write runs, to learn whether a revoke is
// waiting behind it.
type lookahead struct {
	messages       []rpc.Message
	bytes, revokes int
}

// receive returns the next message, in the order in which they were sent.
func (l *lookahead) receive(ctx context.Context, conn *rpc.Conn) (rpc.Message, error) {
	if len(l.messages) == 0 || ctx.Err() != nil {
		return conn.Receive(ctx)
	}
	m := l.messages[0]
	l.messages[0] = rpc.Message{}
	l.messages = l.messages[1:]
	l.count(m, -1)
	return m, nil
}

// await returns when running ends, or a revoke has waited for writeGrace.
func (l *lookahead) await(running context.Context, conn *rpc.Conn) {
	for l.revokes == 0 && l.bytes < maxLookahead {
		m, err := conn.Receive(running)
		if err != nil {
			break // the next receive meets it again
		}
		l.messages = append(l.messages, m)
		l.count(m, 1)
	}
	var overdue <-chan time.Time
	if l.revokes > 0 {
		overdue = time.After(writeGrace)
	}
	select {
	case <-running.Done():
	case <-overdue:
	}
}

func (l *lookahead) count(m rpc.Message, delta int) {
	const overhead = 2 << 10 // covers the ID
	size := overhead + len(m.Method) + len(m.Params) + len(m.Result)
	if m.Error != nil {
		size += len(m.Error.Message) + len(m.Error.Data)
	}
	l.bytes += delta * size
	if m.Method == "dirs/remove" || m.Method == "hosts/remove" {
		l.revokes += delta
	}
}
