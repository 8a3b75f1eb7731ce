package egress

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/usher/usher/internal/sys/printable"
)

// maxInterim bounds the 1xx replies that may come before the real one.
const maxInterim = 16

// errStale means that the server closed the connection, as it may do to an idle one.
var errStale = errors.New("it closed the connection without an answer")

// An exchange is one plain HTTP request and its reply. httputil.ReverseProxy
// would copy each body through this process, which makes a large download about
// half as slow again; here the kernel splices it from socket to socket.
type exchange struct {
	client, server *bufConn
	serverConn     *serverConn
	req            *http.Request
	upgrade        string     // the protocol that the client asks for
	sent           chan error // the outcome of sending the request
}

func newExchange(client *bufConn, req *http.Request) *exchange {
	x := &exchange{client: client, req: req, upgrade: upgradeOf(req.Header)}
	dropHopHeaders(req.Header)
	req.Header.Set("Host", req.URL.Host) // the host that is checked, whatever the client's header said
	return x
}

// forward serves a request for an http:// URL. It reports whether the client
// may send another, and a failure that the client has yet to be told of.
func (p *Proxy) forward(client *bufConn, req *http.Request, t target) (bool, *failure) {
	x := newExchange(client, req)
	// Only a request that can be sent twice may risk an idle connection.
	repeatable := req.ContentLength == 0 && (req.Method == http.MethodGet || req.Method == http.MethodHead)
	for first := true; ; first = false {
		l, why, f := p.open(t, first && repeatable)
		if first || f != nil && f.refused() {
			p.report(t, why, f)
		}
		if f != nil {
			return false, f
		}
		x.serverConn = l
		again, err := x.run()
		x.server.release()
		if err == nil {
			return again, nil
		}
		if !l.reused || !errors.Is(err, errStale) {
			return false, unreachable(t, err)
		}
	}
}

// run closes x.serverConn or returns it to the pool. An error means that the client has had no reply.
func (x *exchange) run() (again bool, err error) {
	x.server = newBufConn(x.serverConn.Conn)
	reusable := false
	defer func() {
		if reusable {
			x.serverConn.proxy.idle.put(x.serverConn)
		} else {
			x.serverConn.Close()
		}
	}()
	if x.serverConn.via != nil && x.req.Method == http.MethodTrace {
		return false, badRequest("TRACE would show the company proxy's credentials")
	}

	x.sendRequest()
	resp, err := x.readReply() //nolint:bodyclose // the body is read from the wire, and Close would read it again
	if err != nil {
		x.finishRequest()
		return false, err
	}
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return false, x.switchProtocols(resp)
	}

	reply := x.reply(resp)
	again = !x.req.Close && x.req.ProtoAtLeast(1, 1) && reply.length != untilEOF
	if !again {
		reply.header.Set("Connection", "close")
	}
	if reply.send(x.client.conn) != nil {
		abort(x.client.conn)
		x.finishRequest()
		return false, nil // the reset has told the client
	}
	if !x.finishRequest() {
		x.client.closeWith(nil)
		return false, nil
	}
	reusable = !resp.Close && x.server.r.Buffered() == 0
	return again, nil
}

// sendRequest sends a body in the background, since a server may answer first.
func (x *exchange) sendRequest() {
	req := x.req
	uri := req.URL.RequestURI()
	if x.serverConn.via != nil {
		// It gets the name in the very spelling that was checked.
		host := strings.TrimSuffix(x.serverConn.target.String(), ":80")
		uri = "http://" + host + uri
		req.Header.Set("Host", host)
		x.serverConn.via.authorize(req.Header)
		if !strings.EqualFold(x.upgrade, "websocket") {
			x.upgrade = "" // it might take h2c up itself, and then serve any host
		}
	}
	if x.upgrade != "" {
		setUpgrade(req.Header, x.upgrade)
	}
	m := message{line: req.Method + " " + uri + " HTTP/1.1", header: req.Header, from: x.client, length: req.ContentLength}
	if req.ContentLength < 0 {
		m.length, m.chunks, m.trailer = 0, req.Body, &req.Trailer
	}
	x.sent = make(chan error, 1)
	x.server.expectHead(stallTimeout)
	if !m.hasBody() {
		x.sent <- m.send(x.server.conn)
		return
	}
	_ = x.server.conn.SetReadDeadline(time.Time{}) // an upload may take any time
	go func() {
		err := x.serverConn.proxy.clients.catch(func() error { return m.send(x.server.conn) })
		if err != nil {
			closeWrite(x.server.conn)
		}
		_ = x.server.conn.SetReadDeadline(time.Now().Add(stallTimeout))
		x.sent <- err
	}()
}

// finishRequest reports whether the whole request was sent. If the server has
// stopped taking it, both connections are closed to end the attempt.
func (x *exchange) finishRequest() bool {
	select {
	case err := <-x.sent:
		return err == nil
	default:
	}
	giveUp := time.AfterFunc(lingerTimeout, func() {
		x.server.conn.Close()
		if half, ok := x.client.conn.(*net.TCPConn); !ok || half.CloseRead() != nil {
			x.client.conn.Close()
		}
	})
	err := <-x.sent
	return giveUp.Stop() && err == nil
}

// readReply passes on interim replies and returns the head of the final one.
func (x *exchange) readReply() (*http.Response, error) {
	if _, err := x.server.r.Peek(1); err != nil {
		if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
			return nil, err
		}
		return nil, errStale
	}
	for range maxInterim {
		resp, err := http.ReadResponse(x.server.r, x.req)
		switch {
		case err != nil && x.server.readLimit <= 0:
			return nil, errLongHead
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, fmt.Errorf("reading its answer: %w", err)
		case err != nil || resp.StatusCode < http.StatusContinue:
			return nil, errNotHTTP
		case x.serverConn.reused && resp.StatusCode == http.StatusRequestTimeout:
			return nil, errStale
		case x.serverConn.via != nil && resp.StatusCode == http.StatusProxyAuthRequired:
			return nil, x.serverConn.via.wrapError(upstreamError(resp.StatusCode))
		case resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols:
			return resp, nil
		case x.req.ProtoAtLeast(1, 1):
			if err := x.reply(resp).send(x.client.conn); err != nil {
				return nil, err
			}
		}
	}
	return nil, errNotHTTP
}

func (x *exchange) reply(resp *http.Response) *message {
	dropHopHeaders(resp.Header)
	line := "HTTP/1.1 " + strconv.Itoa(resp.StatusCode) + " " + printable.Line(strings.TrimSpace(resp.Status[len("200"):]))
	m := &message{line: line, header: resp.Header, from: x.server}
	switch {
	case resp.Body == http.NoBody:
	case len(resp.TransferEncoding) > 0:
		m.chunks, m.trailer, m.unchunk = resp.Body, &resp.Trailer, !x.req.ProtoAtLeast(1, 1)
	case resp.ContentLength < 0:
		m.length = untilEOF
	default:
		m.length = resp.ContentLength
	}
	return m
}

func (x *exchange) switchProtocols(resp *http.Response) error {
	protocol := upgradeOf(resp.Header)
	if !x.finishRequest() || x.upgrade == "" || protocol == "" {
		return errors.New("it switched protocols unasked")
	}
	reply := x.reply(resp)
	setUpgrade(reply.header, protocol)
	if reply.send(x.client.conn) == nil {
		x.serverConn.proxy.clients.tunnel(x.client, x.server)
	}
	return nil
}
