package egress

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/usher/usher/internal/policy/secret"
)

// secretHostFor returns the host whose requests the proxy must read, or nil
// if t is an ordinary target.
func (p *Proxy) secretHostFor(t target) *secretHost {
	if t.plain && !secret.IsLoopback(t.host) {
		return nil
	}
	return p.secretHosts[target{host: t.host, port: t.port}]
}

// ServeSecretHost is Serve for clients that take l to be a secret's host
// itself, as they do not use a proxy for loopback.
func (p *Proxy) ServeSecretHost(l net.Listener, host string, port int) error {
	h := p.secretHosts[target{host: host, port: port}]
	return p.clients.catch(func() error {
		return p.clients.accept(l, func(conn net.Conn) {
			defer p.leave()
			if p.enter() {
				_ = p.refuseOverLimit(h.target) // there is no protocol yet to say it in
				return
			}
			h.intercept(newBufConn(conn))
		})
	})
}

// openTunnel is the proxy's openTunnel for a secret's host. It dials nothing.
func (h *secretHost) openTunnel(client *bufConn, success []byte) *failure {
	if f := h.checkPolicy(); f != nil {
		h.proxy.report(h.target, "", f)
		return f
	}
	if _, err := client.conn.Write(success); err == nil {
		h.intercept(client)
	}
	return nil
}

// intercept serves the HTTP requests on a connection, within TLS or not.
func (h *secretHost) intercept(client *bufConn) {
	client.expectHead(requestTimeout)
	first, err := client.r.Peek(1)
	if err != nil {
		return
	}
	isTLS := first[0] == tlsHandshake
	conn := newHandedConn(client, nil)
	if !isTLS {
		h.serveConn(conn, conn.closed)
		return
	}
	started, served := time.Now(), h.requests.Load()
	config := h.http2First
	if h.noHTTP2.Load() {
		config = h.http1First
	}
	secure := tls.Server(newBatchConn(conn), config)
	if secure.HandshakeContext(h.proxy.clients.ctx) == nil {
		h.serveConn(secure, conn.closed)
	}
	// Many clients judge a certificate after the handshake, and just hang up.
	const atOnce = 5 * time.Second
	if h.requests.Load() == served && time.Since(started) < atOnce {
		h.proxy.report(h.target, "", blocked(h.target,
			"the client hung up on the certificate of the sandbox's authority, which usher shows for a secret's host",
			"a client that pins certificates cannot use a secret: have it trust $SSL_CERT_FILE, or pass the value with --env and allow the host"))
	}
}

// serveProxyRequest serves a request for an http:// URL whose head has been read.
func (h *secretHost) serveProxyRequest(client *bufConn, req *http.Request) {
	req.Header.Set("Host", req.URL.Host)
	req.Header.Add("Connection", "close") // the next request may be for another host
	if req.ContentLength < 0 {
		req.Header.Set("Transfer-Encoding", "chunked")
	}
	conn := newHandedConn(client, formatHead(req.Method+" "+req.URL.RequestURI()+" "+req.Proto, req.Header))
	h.serveConn(conn, conn.closed)
}

func (h *secretHost) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := h.target.host
	if secret.IsLoopback(name) { // the client may know it by either name
		if hello.ServerName == "localhost" {
			name = "localhost"
		} else if name == "localhost" {
			name = loopback.String()
		}
	}
	return h.proxy.authority.leaves[name]()
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// serveConn runs an HTTP/1.1 and HTTP/2 server on one connection, to its end.
func (h *secretHost) serveConn(conn net.Conn, closed <-chan struct{}) {
	_ = conn.SetDeadline(time.Time{})
	ctx := h.ctx
	if _, secure := conn.(*tls.Conn); !secure {
		ctx = context.WithValue(ctx, plainKey{}, true)
	}
	server := &http.Server{
		Handler:           h,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: requestTimeout,
		IdleTimeout:       stallTimeout,
		MaxHeaderBytes:    maxHead,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	_ = server.Serve(&oneListener{conn: conn, closed: closed})
}

type plainKey struct{}

// isPlain reports whether a request came without TLS. The context says so,
// since a filter may make a request of its own, whose TLS field is not set.
func isPlain(r *http.Request) bool { return r.Context().Value(plainKey{}) != nil }

// A oneListener accepts one connection, and fails once that is closed.
type oneListener struct {
	conn     net.Conn
	closed   <-chan struct{}
	accepted bool
}

func (l *oneListener) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.closed
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *oneListener) Close() error   { return nil }
func (l *oneListener) Addr() net.Addr { return l.conn.LocalAddr() }

// A handedConn is a client's connection in the hands of an http.Server. It
// starts with what the proxy had read ahead.
type handedConn struct {
	net.Conn
	ahead  []byte
	closed chan struct{}
	once   sync.Once
}

func newHandedConn(client *bufConn, head []byte) *handedConn {
	return &handedConn{Conn: client.conn, ahead: append(head, client.take(untilEOF)...), closed: make(chan struct{})}
}

func (c *handedConn) Read(b []byte) (int, error) {
	if len(c.ahead) == 0 {
		return c.Conn.Read(b)
	}
	n := copy(b, c.ahead)
	c.ahead = c.ahead[n:]
	return n, nil
}

func (c *handedConn) CloseWrite() error {
	closeWrite(c.Conn)
	return nil
}

func (c *handedConn) Close() error {
	defer c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
