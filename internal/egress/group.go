package egress

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/usher/usher/internal/sys/panics"
)

// maxAccepted leaves room above maxClients to tell clients why they are refused.
const maxAccepted = maxClients + 64

// A group serves a bounded number of connections, and can end them all.
type group struct {
	ctx     context.Context // done once the group is stopped
	cancel  context.CancelFunc
	onPanic func(*panics.Error)

	mu      sync.Mutex
	conns   map[net.Conn]struct{}
	running sync.WaitGroup
}

func newGroup(onPanic func(*panics.Error)) *group {
	if onPanic == nil {
		onPanic = func(*panics.Error) {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &group{ctx: ctx, cancel: cancel, onPanic: onPanic, conns: make(map[net.Conn]struct{})}
}

// accept serves l's connections until l fails or the group is stopped.
func (g *group) accept(l net.Listener, serve func(net.Conn)) error {
	defer l.Close()
	defer context.AfterFunc(g.ctx, func() { l.Close() })()
	for g.ctx.Err() == nil {
		conn, err := l.Accept()
		switch {
		case err == nil:
			g.start(conn, serve)
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOBUFS), errors.Is(err, syscall.ENOMEM):
			time.Sleep(50 * time.Millisecond) // these pass as other connections end
		case g.ctx.Err() == nil:
			return err
		}
	}
	return nil
}

// start serves conn in the background and then closes it. A full or stopped
// group closes it at once.
func (g *group) start(conn net.Conn, serve func(net.Conn)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil || len(g.conns) >= maxAccepted {
		conn.Close()
		return
	}
	g.conns[conn] = struct{}{}
	g.running.Go(func() {
		if g.catch(func() error { serve(conn); return nil }) != nil {
			abort(conn)
		}
		conn.Close()
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.conns, conn)
	})
}

// catch returns what f returns. If f panics, it reports that and returns an
// error. Every goroutine in this package does its work through it.
func (g *group) catch(f func() error) (err error) {
	defer panics.Recover(func(bug *panics.Error) {
		g.onPanic(bug)
		err = bug
	})
	return f()
}

// guard reports a handler's panic, which an http.Server would swallow.
func (g *group) guard(h http.Handler, w http.ResponseWriter, r *http.Request) {
	defer panics.Recover(func(bug *panics.Error) {
		if bug.Value != http.ErrAbortHandler.Error() {
			g.onPanic(bug)
		}
		panic(http.ErrAbortHandler)
	})
	h.ServeHTTP(w, r)
}

func (g *group) stop() {
	g.cancel()
	g.mu.Lock()
	defer g.mu.Unlock()
	for conn := range g.conns {
		abort(conn)
	}
}

func (g *group) wait() { g.running.Wait() }
