package egress

import (
	"net"
	"net/http"
)

// serveHTTP serves one request, and reports whether another may follow.
func (p *Proxy) serveHTTP(client *bufConn, overLimit bool) bool {
	if _, err := client.r.Peek(1); err != nil {
		return false
	}
	req, t, f := readRequest(client)
	again := false
	switch {
	case f != nil:
	case req.Method == http.MethodConnect:
		f = p.openTunnel(client, t, overLimit, []byte("HTTP/1.1 200 OK\r\n\r\n"))
	case req.Method == RequestMethod:
		f = p.fileRequest(client, req, overLimit)
	case req.Method == AskMethod:
		f = p.answer(client, t)
	case overLimit:
		f = p.refuseOverLimit(t)
	case p.secretHostFor(t) != nil:
		p.secretHostFor(t).serveProxyRequest(client, req)
	default:
		again, f = p.forward(client, req, t)
	}
	if f != nil {
		client.refuse(f)
	}
	return again
}

// readRequest reads the head of a proxy request, and where it wants to go.
func readRequest(client *bufConn) (*http.Request, target, *failure) {
	req, err := http.ReadRequest(client.r)
	if err != nil && client.readLimit <= 0 {
		f := badRequest(errLongHead.Error())
		f.status = http.StatusRequestHeaderFieldsTooLarge
		return nil, target{}, f
	}
	if err != nil || req.ProtoMajor != 1 || req.ContentLength == untilEOF {
		return nil, target{}, badRequest("it is not valid HTTP/1")
	}
	var t target
	switch {
	case req.Method == http.MethodConnect:
		host, port, splitErr := net.SplitHostPort(req.RequestURI)
		if splitErr != nil {
			return nil, t, badRequest("CONNECT takes HOST:PORT")
		}
		t, err = newTarget(host, port)
	case req.URL.Scheme == "http" || req.URL.Scheme == "ws":
		t, err = urlTarget(req.URL)
		t.plain = true
	default:
		return nil, t, badRequest("this is the sandbox's proxy; ask it for a whole http:// URL, or use CONNECT for anything else")
	}
	if err != nil {
		return nil, t, badRequest(err.Error())
	}
	return req, t, nil
}

// openTunnel serves a CONNECT or SOCKS request to its end. The client is sent
// success once the server has answered, and nothing if there is a failure.
func (p *Proxy) openTunnel(client *bufConn, t target, overLimit bool, success []byte) *failure {
	if overLimit {
		return p.refuseOverLimit(t)
	}
	if h := p.secretHostFor(t); h != nil {
		return h.openTunnel(client, success)
	}
	l, why, f := p.open(t, false)
	p.report(t, why, f)
	if f != nil {
		return f
	}
	defer l.Close()
	if _, err := client.conn.Write(success); err == nil {
		server := newBufConn(l.Conn)
		p.clients.tunnel(client, server)
		server.release()
	}
	return nil
}
