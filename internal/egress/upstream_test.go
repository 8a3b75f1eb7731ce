package egress

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const (
	upstreamURL   = "http://member:s3cret%2Fword@10.9.9.9:3128"
	upstreamAddr  = "10.9.9.9:3128"
	upstreamToken = "bWVtYmVyOnMzY3JldC93b3Jk"
)

// recordingCompany places an upstream proxy that answers every request itself.
func recordingUpstream(f *fixture, answer string) <-chan string {
	heads := make(chan string, 16)
	f.place(upstreamAddr, tcpServer(f.t, func(p peer) {
		heads <- p.head()
		p.say(answer)
	}))
	return heads
}

func TestTheCompanyProxyComesAfterTheFilter(t *testing.T) {
	f := newFixture(t, rules("a.example", "inside.example"), "HTTPS_PROXY="+upstreamURL, "http_proxy="+strings.TrimPrefix(upstreamURL, "http://"))
	heads := recordingUpstream(f, "HTTP/1.1 200 OK\r\n\r\nbanner")
	f.name("a.example", publicIP)
	f.name("inside.example", publicIP, "10.0.0.5")

	contains(t, f.send(connectTo("b.example:443")).head(), "403")
	contains(t, f.send(connectTo("inside.example:443")).head(), "403", "10.0.0.5")
	equalList(t, f.drain().dials)

	equal(t, f.tunnelTo("a.example:443").rest(), "banner")
	contains(t, <-heads, "CONNECT a.example:443 HTTP/1.1", "Proxy-Authorization: Basic "+upstreamToken)
	equal(t, f.get("http://A.example./x?y").body, "banner")
	contains(t, <-heads, "GET http://a.example/x?y HTTP/1.1", "Proxy-Authorization: Basic "+upstreamToken)
	equalList(t, f.drain().dials, upstreamAddr, upstreamAddr)

	f.send("GET http://a.example/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
	lacks(t, <-heads, "h2c")
	contains(t, f.send("TRACE http://a.example/ HTTP/1.1\r\nMax-Forwards: 0\r\n\r\n").head(), "400", "credentials")
}

func TestNoProxyAndLoopbackGoDirect(t *testing.T) {
	f := newFixture(t, rules("a.example", "localhost"), "ALL_PROXY="+upstreamURL, "NO_PROXY=other.test, .example")
	server := httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Proxy-Authorization"), "direct")
	})
	f.site(server)
	f.place("127.0.0.1:80", server)
	equal(t, f.get("http://a.example/").body, "direct")
	equal(t, f.get("http://localhost/").body, "direct")
	lacks(t, fmt.Sprint(f.drain().dials), upstreamAddr)
}

func TestNamesThatOnlyTheCompanyProxyResolves(t *testing.T) {
	f := newFixture(t, rules("*", "wiki.corp", "*.build.internal"), "HTTPS_PROXY="+upstreamURL)
	recordingUpstream(f, "HTTP/1.1 200 OK\r\n\r\n")
	for host, status := range map[string]string{
		"example.com": "200", "wiki.corp": "200", "ci.build.internal": "200",
		"payroll.corp": "403", "intranet": "403", "com": "403", "vault.internal": "403", "printer.local": "403", "router.home.arpa": "403",
	} {
		contains(t, host+f.send(connectTo(host+":443")).head(), host+"HTTP/1.1 "+status)
	}
}

func TestTroubleWithTheCompanyProxyNeverShowsItsPassword(t *testing.T) {
	for _, c := range []struct{ value, answer, want string }{
		{upstreamURL, "HTTP/1.1 407 " + upstreamToken + "\r\nContent-Length: 6\r\n\r\ns3cret", "wants credentials"},
		{upstreamURL, "s3cret\r\n\r\n", "not valid HTTP"},
		{"http://member:s3cret@10.9.9.9:1", "", "company proxy in ALL_PROXY: connection refused"},
		{"http://member:s3cret@proxy.corp:1", "", "company proxy in ALL_PROXY: looking up"},
		{"http://member:s3cret/word@10.9.9.9:3128", "", "ALL_PROXY outside the sandbox is not"},
		{"http://member:12/s3cret@10.9.9.9:3128", "", "percent-encoded"},
		{"socks4://member:s3cret@10.9.9.9:3128", "", "ALL_PROXY outside the sandbox is not"},
	} {
		f := newFixture(t, rules("a.example"), "ALL_PROXY="+c.value)
		f.site(httpServer(t, hello))
		recordingUpstream(f, c.answer)
		for _, request := range []string{connectTo("a.example:80"), getOf("http://a.example/")} {
			answer := f.send(request).rest()
			contains(t, answer, "502", c.want)
			lacks(t, answer+fmt.Sprint(f.drain()), "s3cret", upstreamToken, publicIP)
		}
	}
}

func TestACompanyProxyMaySpeakSOCKS(t *testing.T) {
	f := newFixture(t, rules("a.example"), "all_proxy=socks5h://member:word@"+upstreamAddr)
	heard := make(chan string, 2)
	f.place(upstreamAddr, tcpServer(t, func(p peer) {
		p.read(4)
		p.say("\x05\x02")
		login := p.read(13)
		p.say("\x01\x00")
		to, _ := readSOCKSRequest(p.r)
		p.say(string(socksReply(socksOK)))
		heard <- login + to.String() + p.head()
		p.say(emptyOK)
	}))
	equal(t, f.get("http://a.example/x").status, http.StatusOK)
	got := <-heard
	contains(t, got, "\x06member\x04word", "a.example:80GET /x HTTP/1.1")
	lacks(t, got, "Proxy-Authorization")
}

func TestACompanyProxyMaySpeakTLS(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) }))
	defer server.Close()
	for _, trusted := range []bool{true, false} {
		f := newFixture(t, rules("a.example"), "http_proxy=https://example.com")
		f.name("example.com", "10.9.9.9")
		f.place("10.9.9.9:443", server.Listener.Addr().String())
		roots, want := x509.NewCertPool(), "certificate"
		if trusted {
			roots.AddCert(server.Certificate())
			want = "http://a.example/x"
		}
		f.roots = func() *x509.CertPool { return roots }
		contains(t, f.get("http://a.example/x").body, want)
	}
}

func TestRoutesUseTheCompanyProxy(t *testing.T) {
	f := newFixture(t, nil, "ALL_PROXY="+upstreamURL)
	heads := recordingUpstream(f, "HTTP/1.1 403 Forbidden\r\n\r\nyou sent "+upstreamToken)

	got := callRoute(t, f.serveRoute("http://models.corp"), "POST /v1/messages", "X-Api-Key", standIn)
	contains(t, <-heads, "POST http://models.corp/v1/messages", upstreamToken, realKey)
	equal(t, got.body, "you sent redacted")

	got = callRoute(t, f.serveRoute("https://models.corp"), "POST /v1/messages", "X-Api-Key", standIn)
	head := <-heads
	contains(t, head, "CONNECT models.corp:443", upstreamToken)
	lacks(t, head, realKey)
	contains(t, got.body, "company proxy in ALL_PROXY: it answered 403")
}
