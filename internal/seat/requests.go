package seat

import (
	"context"
	"slices"
	"sync"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sandbox"
	queue "github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/backoff"
	"github.com/usher/usher/internal/sys/printable"
)

// A board joins the runner's state with the seat's requests, which change while
// the runner waits for an event.
type board struct {
	mu       sync.Mutex
	state    commonly.SeatState
	requests []commonly.Request
	watching bool

	life     context.Context // the runner's
	watchers sync.WaitGroup
}

func (r *runner) publish() {
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	r.board.state = r.state
	r.board.state.Requests = r.board.requests
	r.Report(r.board.state)
}

// readRequests brings the seat's report up to date, and keeps it so for as long
// as any request waits.
func (r *runner) readRequests() []commonly.Request {
	b := &r.board
	b.mu.Lock()
	defer b.mu.Unlock()
	stored, err := sandbox.SeatRequests(r.site.Dirs, r.seat.Key)
	if err != nil {
		r.log.Warn("cannot read the seat's requests", "error", err)
	}
	var all []commonly.Request
	for _, s := range last(stored, commonly.MaxTurnItems) {
		one := commonly.Request{ID: s.ID, Kind: string(s.Kind), Target: printable.Line(r.site.shorten(s.Target)), Reason: printable.Line(s.Reason), Approve: "usher approve " + s.ID}
		if s.Kind != queue.Held {
			one.Approve += " --save" // the sandbox that asked ends with its turn
		}
		all = append(all, one)
	}
	if !slices.Equal(all, b.requests) {
		b.requests, b.state.Requests = all, all
		r.Report(b.state)
	}
	if len(all) > 0 && !b.watching {
		b.watching = true
		b.watchers.Go(func() { r.contain(r.watchRequests) })
	}
	return all
}

func (r *runner) watchRequests() {
	b, seen, held := &r.board, "", false
	waiting := func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.watching = len(b.requests) > 0
		held = slices.ContainsFunc(b.requests, func(r commonly.Request) bool { return r.Kind == string(queue.Held) })
		return b.watching
	}
	for waiting() && backoff.Sleep(b.life, r.Second) {
		// All seats share that file, so it is not read for nothing. Held files are kept apart from it.
		if now := stamp(queue.Seats{Dirs: r.site.Dirs}.Path()); now != seen || held {
			seen = now
			r.readRequests()
		}
	}
}

// noteRequest shows the room a request that came up in the turn.
func (t *turn) noteRequest(e sandbox.Event) {
	if e.Kind != sandbox.Requested {
		return
	}
	t.mu.Lock()
	t.requested = append(t.requested, e.Request)
	t.mu.Unlock()
	t.progress.inBackground(func() {
		t.collectRequests()
		t.progress.send(t.progress.working, 1)
	})
}

func (t *turn) collectRequests() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.requested) == 0 {
		return
	}
	own := slices.DeleteFunc(slices.Clone(t.readRequests()), func(r commonly.Request) bool { return !slices.Contains(t.requested, r.ID) })
	t.progress.update(func(turn *commonly.Turn) { turn.Requests = own })
}
