package egress

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/usher/usher/internal/policy"
)

const (
	patience = time.Minute
	publicIP = "203.0.113.10"
	ownIP    = "203.0.113.99"
)

// A fixture is a proxy on a made-up network. Its dialer reaches only servers
// that the test has placed there, so no packet leaves loopback.
type fixture struct {
	*Proxy
	t      testing.TB
	addr   string
	policy atomic.Pointer[policy.Policy]

	mu      sync.Mutex
	names   map[string][]netip.Addr
	servers map[string]string // made-up address to real listener
	seen    record
}

type record struct {
	lookups, dials []string
	events         []Event
}

// newFixture takes host rules; one that starts with ! is a deny.
func newFixture(t testing.TB, rules []string, env ...string) *fixture {
	return newFixtureWith(t, rules, env, func(*fixture) {})
}

// newFixtureWith lets a test change the proxy before it starts to serve.
func newFixtureWith(t testing.TB, rules, env []string, adjust func(*fixture)) *fixture {
	f := &fixture{t: t, names: map[string][]netip.Addr{}, servers: map[string]string{}}
	f.setRules(rules...)
	f.Proxy = must(NewProxy(Config{Policy: f.policy.Load, Report: f.note, Env: env, Resolve: f.resolve, Dial: f.dial}))
	f.own.list = func() ([]net.Addr, error) {
		return []net.Addr{&net.IPNet{IP: net.ParseIP(ownIP), Mask: net.CIDRMask(24, 32)}}, nil
	}
	adjust(f)
	l := listen(t)
	f.addr = l.Addr().String()
	served := make(chan error, 1)
	go func() { served <- f.Serve(l) }()
	t.Cleanup(func() {
		f.Close()
		if err := <-served; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	return f
}

func rules(hosts ...string) []string { return hosts }

func hostPolicy(rules ...string) *policy.Policy {
	layer := policy.Layer{Origin: policy.User}
	for _, rule := range rules {
		if host, deny := strings.CutPrefix(rule, "!"); deny {
			layer.Add(policy.DenyHost, "settings.json:3:5", host)
		} else {
			layer.Add(policy.Host, "--allow-host", host)
		}
	}
	return must(policy.Resolve(policy.Frame{}, layer))
}

func (f *fixture) setRules(rules ...string) { f.policy.Store(hostPolicy(rules...)) }

func (f *fixture) name(host string, addrs ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.names[host] = nil
	for _, addr := range addrs {
		f.names[host] = append(f.names[host], netip.MustParseAddr(addr))
	}
}

func (f *fixture) place(at, listener string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.servers[at] = listener
}

// site puts a listener at port 80 of a.example.
func (f *fixture) site(listener string) {
	f.name("a.example", publicIP)
	f.place(publicIP+":80", listener)
}

func (f *fixture) note(e Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen.events = append(f.seen.events, e)
}

func (f *fixture) resolve(_ context.Context, host string) ([]netip.Addr, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen.lookups = append(f.seen.lookups, host)
	if host == "slow.example" {
		return nil, &net.DNSError{Name: host, Err: "i/o timeout", IsTimeout: true}
	}
	return f.names[host], nil
}

func (f *fixture) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	f.mu.Lock()
	f.seen.dials = append(f.seen.dials, addr.String())
	listener := f.servers[addr.String()]
	f.mu.Unlock()
	switch listener {
	case "":
		return nil, syscall.ECONNREFUSED
	case "silent":
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return systemDial(ctx, netip.MustParseAddrPort(listener))
}

// drain returns what has happened since the last call.
func (f *fixture) drain() record {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.seen
	f.seen = record{}
	return r
}

// get fetches a URL as an ordinary client of the proxy.
func (f *fixture) get(target string) reply {
	return do(f.t, f.client(), must(http.NewRequest(http.MethodGet, target, nil)))
}

func (f *fixture) client() *http.Client {
	tr := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: f.addr}), ExpectContinueTimeout: patience}
	f.t.Cleanup(tr.CloseIdleConnections)
	return &http.Client{Transport: tr, Timeout: patience}
}

type reply struct {
	status          int
	header, trailer http.Header
	body            string
}

func do(t testing.TB, c *http.Client, req *http.Request) reply {
	t.Helper()
	resp, err := c.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body := string(must(io.ReadAll(resp.Body)))
	return reply{resp.StatusCode, resp.Header, resp.Trailer, body}
}

// A peer is a connection on which a test speaks by hand.
type peer struct {
	*net.TCPConn
	r *bufio.Reader
}

func dialPeer(t testing.TB, addr string) peer {
	conn := must(net.Dial("tcp", addr)).(*net.TCPConn)
	t.Cleanup(func() { conn.Close() })
	return newPeer(conn)
}

func newPeer(conn *net.TCPConn) peer {
	_ = conn.SetDeadline(time.Now().Add(patience))
	return peer{conn, bufio.NewReader(conn)}
}

func (p peer) say(text string) { _, _ = io.WriteString(p, text) }

func (p peer) read(n int) string { return string(must(readBytes(p.r, n))) }

func (p peer) rest() string { return string(must(io.ReadAll(p.r))) }

// head reads up to a blank line, or to the end.
func (p peer) head() (head string) {
	for !strings.HasSuffix(head, "\r\n\r\n") {
		line, err := p.r.ReadString('\n')
		if head += line; err != nil {
			break
		}
	}
	return head
}

// send opens a connection to the proxy and writes text on it.
func (f *fixture) send(text string) peer {
	p := dialPeer(f.t, f.addr)
	p.say(text)
	return p
}

func connectTo(hostPort string) string { return "CONNECT " + hostPort + " HTTP/1.1\r\n\r\n" }

func getOf(target string) string { return "GET " + target + " HTTP/1.1\r\n\r\n" }

// socksTo is a greeting and a request for port 80.
func socksTo(host string) string {
	address := append([]byte{socksName, byte(len(host))}, host...)
	if addr, err := netip.ParseAddr(host); err == nil && addr.Is4() {
		address = append([]byte{socksIPv4}, addr.AsSlice()...)
	} else if err == nil {
		address = append([]byte{socksIPv6}, addr.AsSlice()...)
	}
	return "\x05\x01\x00\x05\x01\x00" + string(address) + "\x00\x50"
}

func (p peer) socksCode() byte { return p.read(12)[3] }

func (f *fixture) tunnelTo(hostPort string) peer {
	f.t.Helper()
	p := f.send(connectTo(hostPort))
	contains(f.t, p.head(), "HTTP/1.1 200")
	return p
}

func listen(t testing.TB) net.Listener {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	return l
}

func tcpServer(t testing.TB, serve func(peer)) string {
	l := listen(t)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(newPeer(conn.(*net.TCPConn)))
				// Closing with unread input would reset the connection.
				closeWrite(conn)
				_, _ = io.Copy(io.Discard, conn)
			}()
		}
	}()
	return l.Addr().String()
}

func echo(p peer) { _, _ = io.Copy(p, p.r) }

func httpServer(t testing.TB, h http.HandlerFunc) string {
	s := httptest.NewServer(h)
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s.Listener.Addr().String()
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func contains(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in %q", want, got)
		}
	}
}

func lacks(t testing.TB, got string, banned ...string) {
	t.Helper()
	for _, text := range banned {
		if strings.Contains(got, text) {
			t.Errorf("%q must not be in %q", text, got)
		}
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func equalList(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}
