package egress

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"syscall"
	"testing"
)

func TestTunnelsKeepEarlyDataAndHalfClose(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(tcpServer(t, func(p peer) { p.say("got " + p.rest()) }))

	p := f.send(connectTo("a.example:80") + "early ")
	contains(t, p.head(), "200")
	s := f.send(socksTo("a.example") + "early ")
	equal(t, s.socksCode(), socksOK)
	for _, c := range []peer{p, s} {
		c.say("late")
		_ = c.CloseWrite()
		equal(t, c.rest(), "got early late")
	}
}

func TestAClientCanGoOnAfterTheServersHalfClose(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	heard := make(chan string, 1)
	f.site(tcpServer(t, func(p peer) {
		_ = p.CloseWrite()
		heard <- p.rest()
	}))
	p := f.tunnelTo("a.example:80")
	equal(t, p.rest(), "")
	p.say("still here")
	p.Close()
	equal(t, <-heard, "still here")
}

func TestBulkDataArrivesIntact(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(tcpServer(t, echo))
	data := make([]byte, 8<<20)
	_, _ = rand.Read(data)
	p := f.tunnelTo("a.example:80")
	go func() {
		_, _ = p.Write(data)
		_ = p.CloseWrite()
	}()
	equal(t, p.rest() == string(data), true)
}

func wantReset(t *testing.T, p peer) {
	t.Helper()
	if _, err := io.ReadAll(p.r); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("want a reset, got %v", err)
	}
}

func TestAServersResetReachesTheClient(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(tcpServer(t, func(p peer) {
		p.read(1)
		abort(p.TCPConn)
	}))
	p := f.tunnelTo("a.example:80")
	p.say("x")
	wantReset(t, p)
}

func TestRecheckClosesOnlyWhatIsNoLongerAllowed(t *testing.T) {
	f := newFixture(t, rules("a.example", "b.example", "c.example", "10.0.0.5"))
	server := tcpServer(t, echo)
	f.site(server)
	f.name("b.example", publicIP)
	f.name("c.example", "10.0.0.5")
	f.place("10.0.0.5:80", server)
	kept, byName, byAddress := f.tunnelTo("a.example:80"), f.tunnelTo("b.example:80"), f.tunnelTo("c.example:80")
	f.drain()

	f.setRules("a.example", "c.example")
	f.Recheck()
	wantReset(t, byName)
	wantReset(t, byAddress)
	kept.say("ping")
	equal(t, kept.read(4), "ping")
	events := f.drain().events
	if len(events) != 2 || events[0].Allowed || events[1].Allowed {
		t.Errorf("want two refusals, got %v", events)
	}
}

func TestARuleRemovedDuringTheDialStillCounts(t *testing.T) {
	f := newFixtureWith(t, rules("a.example"), nil, func(f *fixture) {
		f.cfg.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			f.setRules()
			f.Recheck()
			return f.dial(ctx, addr)
		}
	})
	f.site(tcpServer(t, echo))
	contains(t, f.send(connectTo("a.example:80")).head(), "403")
	equal(t, len(f.openConns()), 0)
}

func TestCloseEndsEveryConnection(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(tcpServer(t, echo))
	f.place(publicIP+":81", "silent")
	open := f.tunnelTo("a.example:80")
	f.send(connectTo("a.example:81"))
	f.send("GET http://a.exam")
	eventually(t, "all three are being served", func() bool { return f.busy.Load() == 3 })
	f.Close()
	wantReset(t, open)
	equal(t, f.busy.Load(), 0)
	equal(t, len(f.openConns()), 0)
}

func TestClientsPastTheLimitAreToldSo(t *testing.T) {
	f := newFixtureWith(t, rules("a.example"), nil, func(f *fixture) { f.limit = 1 })
	f.site(tcpServer(t, echo))
	first := f.tunnelTo("a.example:80")
	refused := []peer{f.send(connectTo("a.example:80")), f.send(getOf("http://a.example/")), f.send(socksTo("a.example"))}
	contains(t, refused[0].head(), "503", "limit of 1 open")
	contains(t, refused[1].head(), "503", "limit of 1 open")
	equal(t, refused[2].socksCode(), socksFailed)
	for _, p := range append(refused, first) {
		p.Close()
	}
	eventually(t, "the clients have left", func() bool { return f.busy.Load() == 0 })
	f.tunnelTo("a.example:80")
}

func TestMalformedRequestsGoNowhere(t *testing.T) {
	f := newFixture(t, rules("*"))
	for request, want := range map[string]string{
		getOf("/"):                   "whole http:// URL",
		getOf("https://a.example/"):  "use CONNECT",
		getOf("http://a.example:0/"): "port must be",
		connectTo("a.example"):       "HOST:PORT",
		connectTo("a.example:70000"): "port must be",
		connectTo("127.1:80"):        "four decimal parts",
		connectTo("0x7f000001:80"):   "four decimal parts",
		connectTo("a..example:80"):   "not a host",
		"nonsense\r\n\r\n":           "400",
		"\x16\x03\x01":               "give its URL as http://",
		"\x04\x01\x00\x50":           "SOCKS5",
		"POST http://a.example/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n": "400",
		"POST http://a.example/ HTTP/1.1\r\nContent-Length: 9223372036854775807\r\n\r\n":    "400",
		"GET http://a.example/ HTTP/1.1\r\nX: " + strings.Repeat("x", maxHead):              "431",
	} {
		contains(t, f.send(request).head(), "HTTP/1.1 4", want)
	}
	equal(t, f.send("\x05\x01\x02").rest(), "\x05\xff")
	equal(t, f.send("\x05\x01\x00\x05\x02\x00\x01").socksCode(), socksBadCommand)
	equal(t, f.send("\x05\x01\x00\x05\x01\x00\x09").socksCode(), socksBadAddress)
	equal(t, f.send(socksTo("evil.example\x00.a.example")).socksCode(), socksBadAddress)
	seen := f.drain()
	equalList(t, append(seen.lookups, seen.dials...))
}

func TestTransportObeysThePolicy(t *testing.T) {
	f := newFixture(t, rules("example.com"))
	secure := httptest.NewTLSServer(http.HandlerFunc(hello))
	defer secure.Close()
	f.name("example.com", publicIP)
	f.place(publicIP+":443", secure.Listener.Addr().String())
	f.place(publicIP+":80", httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, "http://b.example/", http.StatusFound)
			return
		}
		_, _ = w.Write(must(io.ReadAll(r.Body)))
	}))
	tr := f.Transport()
	tr.(policyTransport).inner.TLSClientConfig = secure.Client().Transport.(*http.Transport).TLSClientConfig
	client := &http.Client{Transport: tr, Timeout: patience}
	refusal := func(target string) string {
		resp, err := client.Get(target)
		if err == nil {
			resp.Body.Close()
			t.Fatalf("%s was fetched", target)
		}
		return err.Error()
	}

	big := strings.Repeat("x", 1<<20)
	equal(t, do(t, client, must(http.NewRequest(http.MethodPost, "http://example.com/", strings.NewReader(big)))).body == big, true)
	equal(t, do(t, client, must(http.NewRequest(http.MethodGet, "https://example.com/", nil))).body, "hello")
	contains(t, refusal("https://b.example/"), "usher allow-host b.example:443")
	contains(t, refusal("http://example.com/away"), "usher allow-host b.example:80")
	f.setRules()
	f.Recheck()
	contains(t, refusal("http://example.com/"), "usher allow-host example.com:80")
	refusal("https://example.com/")
}

func TestRelayJoinsBothWaysUntilClosed(t *testing.T) {
	server, l := tcpServer(t, echo), listen(t)
	r := Relay(l, nil, func(ctx context.Context) (net.Conn, error) {
		return systemDial(ctx, netip.MustParseAddrPort(server))
	})
	finished, open := dialPeer(t, l.Addr().String()), dialPeer(t, l.Addr().String())
	finished.say("one")
	_ = finished.CloseWrite()
	equal(t, finished.rest(), "one")
	open.say("two")
	equal(t, open.read(3), "two")

	r.Close()
	wantReset(t, open)
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the port is still open: %v", err)
	}
}

func TestRelayResetsAClientWhenNothingListens(t *testing.T) {
	l, connected := listen(t), make(chan struct{})
	defer Relay(l, nil, func(context.Context) (net.Conn, error) {
		<-connected
		return nil, syscall.ECONNREFUSED
	}).Close()
	p := dialPeer(t, l.Addr().String())
	close(connected)
	wantReset(t, p)
}

func TestConnectHelperCarriesAConversationOrTheRefusal(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(tcpServer(t, func(p peer) {
		p.say("banner ")
		echo(p)
	}))
	run := func(env []string, args ...string) string {
		var out bytes.Buffer
		if err := connectStdio(args, env, strings.NewReader("input"), &out); err != nil {
			return "error: " + err.Error()
		}
		return out.String()
	}
	env := Environ(f.addr)
	equal(t, run(env, "a.example", "80"), "banner input")
	equal(t, run(env, "b.example", "22"), "error: b.example:22 is blocked: no rule allows it; to allow it, run: usher allow-host b.example:22")
	contains(t, run(env, "a.example"), "usage")
	contains(t, run(env, "a.example\r\nX: y", "80"), "is not a host")
	contains(t, run(nil, "a.example", "80"), "HTTPS_PROXY")
}

func TestEnvironReachesEveryKindOfClient(t *testing.T) {
	contains(t, "\n"+strings.Join(Environ("127.0.0.1:3128"), "\n"),
		"\nhttp_proxy=http://127.0.0.1:3128\n", "\nHTTPS_PROXY=http://127.0.0.1:3128\n", "\nall_proxy=http://",
		"\nNO_PROXY=localhost,127.0.0.1", "\nno_proxy=", "\nNODE_USE_ENV_PROXY=1\n",
		"\nJAVA_TOOL_OPTIONS=-Dhttp.proxyHost=127.0.0.1 ", "-Dhttps.proxyPort=3128")
}
