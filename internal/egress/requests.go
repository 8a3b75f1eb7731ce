package egress

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"
)

// RequestMethod files a request for the person, from a command inside. The
// proxy only carries it: see Config.Request.
const RequestMethod = "USHER-REQUEST"

// Refusal returns why the proxy did not serve a request.
func Refusal(resp *http.Response) string { return cmp.Or(resp.Header.Get(errorHeader), resp.Status) }

func (p *Proxy) fileRequest(client *bufConn, req *http.Request, overLimit bool) *failure {
	switch {
	case p.cfg.Request == nil:
		return badRequest("this sandbox takes no requests")
	case overLimit:
		return badRequest("the sandbox has too many open connections; close some and try again")
	}
	reply, err := p.cfg.Request(req.URL.Query())
	if err != nil {
		return badRequest(err.Error())
	}
	ctx, cancel := context.WithCancel(p.clients.ctx)
	defer cancel()
	conn := client.conn
	_ = conn.SetDeadline(time.Time{})
	go func() { // a command that has gone is not waited for
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	}()
	if _, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"); err == nil {
		reply(ctx, conn)
	}
	return nil
}

// wanting marks a refusal that a rule for this host would lift.
func (f *failure) wanting(host string, port int) *failure {
	f.wants = &target{host: host, port: port}
	return f
}

// open is openNow, with a chance for the person to lift a refusal. A name can be
// refused twice: for itself, and then for its address.
func (p *Proxy) open(t target, reuse bool) (*serverConn, string, *failure) {
	for asked := 0; ; asked++ {
		l, why, f := p.openNow(t, reuse)
		if f == nil || f.wants == nil || p.cfg.Ask == nil || asked == 2 || !p.cfg.Ask(p.clients.ctx, f.wants.host, f.wants.port) {
			return l, why, f
		}
	}
}
