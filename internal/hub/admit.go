package hub

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"syscall"

	"github.com/usher/usher/internal/hub/fair"
)

// maxConnections is far above the seats of a team, each of which holds one.
// It also limits requests, as one HTTP/2 connection can carry many.
const maxConnections = 30_000

// connectionLimit leaves descriptors for the database, uploads and calls to
// MCP servers. With none left, the hub could not even accept a connection.
func connectionLimit() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return maxConnections
	}
	reserve := min(files.Cur/2, 512)
	return int(min(files.Cur-reserve, maxConnections))
}

// admission keeps connections and requests within their limits, by closing the
// least recently used connection of the peer that has most.
type admission struct {
	connections *fair.Table[net.Conn]
	requests    *fair.Table[*http.Request]
}

func newAdmission() admission {
	return admission{fair.NewTable[net.Conn](connectionLimit()), fair.NewTable[*http.Request](maxConnections)}
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

func (a admission) trackConn(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		if evicted, full := a.connections.Add(fair.Peer(conn.RemoteAddr().String()), conn); full {
			hangUp(evicted)
		}
	case http.StateClosed:
		a.connections.Remove(conn)
	default:
		a.connections.Touch(conn)
	}
}

func (a admission) trackRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer a.requests.Remove(r)
		if evicted, full := a.requests.Add(fair.Peer(r.RemoteAddr), r); full {
			hangUp(evicted.Context().Value(connKey{}).(net.Conn))
		}
		next.ServeHTTP(w, r)
	})
}

// hangUp skips the closing message of TLS, which would wait for a stalled peer.
func hangUp(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close() // it may have ended by itself
}
