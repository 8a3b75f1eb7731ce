package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/usher/usher/internal/sys/panics"
)

func TestAnAddressUnderAStarGetsADecisionWithoutADial(t *testing.T) {
	equal(t, Decide(hostPolicy("*"), "203.0.113.5", 443).Allowed, true)
	equal(t, Decide(hostPolicy("*"), "2001:db8::5", 443).Allowed, true)
	equal(t, Decide(hostPolicy("*", "[::1]"), "localhost", 443).Allowed, true)
	contains(t, Decide(hostPolicy("*"), "10.0.0.5", 443).Reason, "private")

	f := newFixture(t, rules("*"))
	contains(t, f.send(AskMethod+" http://"+publicIP+"/ HTTP/1.1\r\n\r\n").head(), "204")
	contains(t, f.send(AskMethod+" http://"+ownIP+"/ HTTP/1.1\r\n\r\n").head(), "403", "this machine")
	equalList(t, f.drain().dials)
}

// A buggyConn panics when it is written to.
type buggyConn struct{ net.Conn }

func (buggyConn) Write([]byte) (int, error) { panic("planted") }

// plantBug makes dials to port 81 panic, and writes to port 82.
func plantBug(t *testing.T) (*fixture, <-chan *panics.Error) {
	bugs := make(chan *panics.Error, maxAttempts)
	f := newFixtureWith(t, rules("*.example"), nil, func(f *fixture) {
		f.clients.onPanic = func(bug *panics.Error) { bugs <- bug }
		f.cfg.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			conn, err := f.dial(ctx, addr)
			switch {
			case addr.Port() == 81 && addr.Addr().Is4():
				panic("planted")
			case addr.Port() == 82:
				return buggyConn{conn}, err
			}
			return conn, err
		}
	})
	server := tcpServer(t, echo)
	f.site(server)
	f.place(publicIP+":82", server)
	f.name("two.example", publicIP, "2001:db8::1")
	return f, bugs
}

func TestAPanicCostsOnlyItsConnection(t *testing.T) {
	for name, request := range map[string]string{
		"dial":                 connectTo("a.example:81"),
		"one of several dials": connectTo("two.example:81"),
		"tunnel":               connectTo("a.example:82"),
		"request head":         getOf("http://a.example:82/"),
		"request body":         "PUT http://a.example:82/ HTTP/1.1\r\nContent-Length: 4\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			f, bugs := plantBug(t)
			other := f.tunnelTo("a.example:80")
			p := f.send(request)
			if name == "tunnel" {
				contains(t, p.head(), "200")
				p.say("data")
			}
			_, _ = io.ReadAll(p.r)
			contains(t, (<-bugs).Stack, "panic_test.go")
			other.say("ping")
			equal(t, other.read(4), "ping")
			eventually(t, "its link is closed", func() bool { return len(f.openConns()) == 1 })
		})
	}
}

func TestAPanicInARouteCostsOnlyItsRequest(t *testing.T) {
	f, bugs := plantBug(t)
	got := callRoute(t, f.serveRoute("http://a.example:81"), "POST /v1/messages", "X-Api-Key", standIn)
	equal(t, got.status, http.StatusBadGateway)
	equal(t, (<-bugs).Value, "planted")

	r := testRoute("http://a.example")
	r.Keys = []Key{{StandIn: standIn, Fetch: func(context.Context) (string, error) { panic("planted") }}}
	req := routeRequest(httpServer(t, must(f.Route(r)).ServeHTTP), "POST /v1/messages", "X-Api-Key", standIn)
	if resp, err := new(http.Transport).RoundTrip(req); err == nil {
		resp.Body.Close()
		t.Errorf("got a whole reply: %s", resp.Status)
	}
	equal(t, (<-bugs).Value, "planted")
	equal(t, f.busy.Load(), 0)
}

func TestAPanicInARelayCostsOnlyItsConnection(t *testing.T) {
	server, l := tcpServer(t, echo), listen(t)
	bugs := make(chan *panics.Error, 1)
	var dials atomic.Int32
	defer Relay(l, func(bug *panics.Error) { bugs <- bug }, func(ctx context.Context) (net.Conn, error) {
		conn, err := systemDial(ctx, netip.MustParseAddrPort(server))
		if dials.Add(1) == 1 {
			return buggyConn{conn}, err
		}
		return conn, err
	}).Close()
	p := dialPeer(t, l.Addr().String())
	p.say("one")
	wantReset(t, p)
	equal(t, (<-bugs).Value, "planted")
	p = dialPeer(t, l.Addr().String())
	p.say("two")
	equal(t, p.read(3), "two")
}

type countingConn struct {
	net.Conn
	writes *atomic.Int32
}

func (c countingConn) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(b)
}

// A write could block, and closing a TLS connection writes an alert.
func TestRecheckWritesNothingToAPeer(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(hello))
	server.TLS = &tls.Config{SessionTicketsDisabled: true}
	server.StartTLS()
	defer server.Close()
	var writes atomic.Int32
	f := newFixtureWith(t, rules("a.example"), []string{"all_proxy=https://example.com"}, func(f *fixture) {
		f.cfg.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			conn, err := f.dial(ctx, addr)
			return countingConn{conn, &writes}, err
		}
	})
	f.name("example.com", "10.9.9.9")
	f.place("10.9.9.9:443", server.Listener.Addr().String())
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	f.roots = func() *x509.CertPool { return roots }
	for _, idle := range []bool{true, false} {
		l, _, refusal := f.open(target{host: "a.example", port: 80, plain: true}, false)
		if refusal != nil {
			t.Fatal(refusal)
		}
		if idle {
			f.idle.put(l)
		}
	}
	before := writes.Load()
	f.setRules()
	f.Recheck()
	equal(t, len(f.openConns()), 0)
	equal(t, writes.Load(), before)
}
