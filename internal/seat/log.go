package seat

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/sys/panics"
)

const (
	queuedLines = 4096
	flushWait   = 2 * time.Second
)

// QueueLog returns a logger that never waits for its output to be read, so that
// a full pipe cannot keep a seat from being stopped or narrowed. Lines that find
// the queue full are counted and dropped. Call flush once, at the end.
func QueueLog(log *slog.Logger) (queued *slog.Logger, flush func()) {
	q := &logQueue{writes: make(chan func(), queuedLines)}
	flushing, flushed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(flushed)
		for {
			select {
			case write := <-q.writes:
				write()
				if n := q.dropped.Swap(0); n > 0 {
					log.Warn("lines were dropped while the log was not being read", "count", n)
				}
			case <-flushing:
				if len(q.writes) == 0 {
					return
				}
			}
		}
	}()
	return slog.New(queuedHandler{log.Handler(), q}), func() {
		close(flushing)
		select {
		case <-flushed:
		case <-time.After(flushWait):
		}
	}
}

type logQueue struct {
	writes  chan func()
	dropped atomic.Int64
}

type queuedHandler struct {
	slog.Handler
	queue *logQueue
}

func (h queuedHandler) Handle(ctx context.Context, record slog.Record) error {
	record = record.Clone()
	select {
	case h.queue.writes <- func() { _ = h.Handler.Handle(ctx, record) }: // there is nowhere to report to
	default:
		h.queue.dropped.Add(1)
	}
	return nil
}

func (h queuedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return queuedHandler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h queuedHandler) WithGroup(name string) slog.Handler {
	return queuedHandler{h.Handler.WithGroup(name), h.queue}
}

// LogPanic logs a recovered panic with its stack, and returns it.
func LogPanic(log *slog.Logger, bug *panics.Error) error {
	log.Error(bug.Error(), "stack", bug.Stack)
	return bug
}

// contain runs work that a turn can do without, on a goroutine where a panic
// would otherwise end every seat.
func (r *runner) contain(work func()) {
	defer panics.Recover(func(bug *panics.Error) { _ = LogPanic(r.log, bug) })
	work()
}
