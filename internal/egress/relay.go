package egress

import (
	"context"
	"io"
	"net"

	"github.com/usher/usher/internal/sys/panics"
)

// Relay joins each connection that l accepts to a new one from dial, until the
// result is closed. A client for which dial fails is reset.
func Relay(l net.Listener, onPanic func(*panics.Error), dial func(context.Context) (net.Conn, error)) io.Closer {
	r := &relay{listener: l, clients: newGroup(onPanic), dial: dial}
	r.clients.running.Go(func() {
		// A failed listener is closed, so its clients see that.
		_ = r.clients.catch(func() error { return r.clients.accept(l, r.serve) })
	})
	return r
}

type relay struct {
	listener net.Listener
	clients  *group
	dial     func(context.Context) (net.Conn, error)
}

func (r *relay) serve(client net.Conn) {
	ctx, cancel := context.WithTimeout(r.clients.ctx, connectTimeout)
	server, err := r.dial(ctx)
	cancel()
	if err != nil {
		abort(client)
		return
	}
	defer server.Close()
	defer context.AfterFunc(r.clients.ctx, func() { abort(server) })()
	r.clients.join(client, server)
}

// Close frees the port and ends the relay's connections.
func (r *relay) Close() error {
	r.clients.stop()
	r.listener.Close()
	r.clients.wait()
	return nil
}
