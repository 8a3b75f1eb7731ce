package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/panics"
)

const bearer = "Bearer " + standIn

func echoBody(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(must(io.ReadAll(r.Body))) }

func TestASecretIsSwappedInHeadersAndNowhereElse(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		bodies := make(chan string, 1)
		f := newSecretFixture(t, func(w http.ResponseWriter, r *http.Request) {
			bodies <- string(must(io.ReadAll(r.Body)))
			hello(w, r)
		}, nil, testSecret())
		for _, scheme := range []string{"http", "socks5"} {
			req := secretRequest("POST /a%2Fb?q="+standIn, "Authorization", bearer, "X-Custom", "k="+standIn, "User-Agent", standIn, "X-Http-Method", "PUT")
			equal(t, do(t, f.clientVia(scheme, http2), req).body, "hello")
			got := <-f.heard
			equal(t, got.ProtoMajor == 2, http2)
			equal(t, got.Host+got.RequestURI, "example.com/a%2Fb?q="+standIn)
			equal(t, got.Header.Get("Authorization"), "Bearer "+realKey)
			equal(t, got.Header.Get("X-Custom"), "k="+realKey)
			equal(t, got.UserAgent()+got.Header.Get("X-Http-Method"), standIn)
			equal(t, <-bodies, "body "+standIn)
		}
		seen := f.drain()
		equal(t, len(seen.dials), 1)
		equal(t, seen.events[0].Secret, "TOKEN")
		lacks(t, fmt.Sprint(seen), realKey)
	})
}

func TestBasicAuthIsSwappedAndRedacted(t *testing.T) {
	s := testSecret()
	s.User = secret.Fixed("octocat")
	f := newSecretFixture(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) }, nil, s)
	for sent, want := range map[string]string{
		basic("someone@a-long-name.example", standIn): basic("octocat", realKey),
		basic(standIn, "x-oauth-basic"):               basic(realKey, "x-oauth-basic"),
	} {
		equal(t, f.call("GET /", "Authorization", sent).body, sent)
		equal(t, (<-f.heard).Header.Get("Authorization"), want)
	}
}

func TestASecretGoesOnlyWithItsRequests(t *testing.T) {
	f := newSecretFixture(t, hello, nil, testSecret("POST /v1/messages", "GET /v1/models/*", "* /files/**"))
	for _, open := range [][]string{nil, {"example.com"}} {
		f.allow(open...)
		for _, line := range []string{"POST /v1/messages?x=1", "GET /v1/models/m%3A1", "DELETE /files/a/b%2Fc"} {
			equal(t, f.call(line, "X-Api-Key", standIn).body, "hello")
			equal(t, (<-f.heard).Header.Get("X-Api-Key"), realKey)
		}
		for _, line := range []string{
			"GET /v1/messages", "POST /v1/messages/", "POST /V1/messages", "POST /v1%2Fmessages", "POST /v1//messages", "GET /v1/models/",
			"GET /v1/models/a/b", "GET /v1/models/a%2Fb", "GET /v1/models/..", "GET /files/../keys", "GET /files/%2e%2e/keys",
			"GET /files/..%2Fkeys", "GET /files/%252e%252e/keys", "GET /files/..;/keys", "GET /files/..%5Ckeys", "GET /files/a%00",
		} {
			f.refused("not among the requests that the secret TOKEN is for", line, "X-Api-Key", standIn)
		}
	}
	equal(t, f.call("GET /public").body, "hello")
	<-f.heard
	f.allow()
	f.refused("usher allow-host example.com:443", "GET /public")
}

func TestAHostOpenOnlyForASecretTakesNoOtherCredential(t *testing.T) {
	const other = "sk-someone-elses-0123456789"
	f := newSecretFixture(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", "session=1") }, nil, testSecret())
	for _, header := range [][]string{
		{"Authorization", "Bearer " + other}, {"Authorization", basic("me", other)}, {"Authorization", basic(standIn, other)},
		{"Authorization", bearer + " " + other}, {"Authorization", bearer, "Authorization", "Bearer " + other},
		{"Authorization", bearer, "X-Api-Key", other}, {"Private-Token", other}, {"Cookie", "session=" + other},
	} {
		f.refused("another credential in the header", "GET /", header...)
	}
	f.refused("query parameter access_token", "GET /?a=1&access%5Ftoken="+other, "Authorization", bearer)
	lacks(t, fmt.Sprint(f.drain()), other)

	got := f.call("GET /?page_token=2", "Idempotency-Key", other)
	equal(t, fmt.Sprint(got.status, got.header["Set-Cookie"]), "200 []")
	<-f.heard

	f.allow("example.com")
	equal(t, f.call("GET /", "Authorization", "Bearer "+other).header.Get("Set-Cookie"), "session=1")
	equal(t, (<-f.heard).Header.Get("Authorization"), "Bearer "+other)
	equal(t, f.call("GET /", "Authorization", bearer).header.Get("Set-Cookie"), "")
}

func TestSeveralSecretsShareAHost(t *testing.T) {
	second := testSecret("GET /second")
	second.StandIn, second.Value = "second-stand-in-0123", secret.Fixed("second-value")
	second.Header = http.Header{"account": {"42"}}
	f := newSecretFixture(t, hello, nil, testSecret(), second)
	f.call("GET /second", "Authorization", bearer, "X-Api-Key", second.StandIn)
	got := (<-f.heard).Header
	equalList(t, []string{got.Get("Authorization"), got.Get("X-Api-Key"), got.Get("Account")}, "Bearer "+realKey, "second-value", "42")
	f.refused("not among", "GET /first", "X-Api-Key", second.StandIn)
}

func TestAnotherHostOrServerNameNeverGetsTheSecret(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		f := newSecretFixture(t, hello, nil, testSecret())
		f.allow("*")
		for _, host := range []string{"b.example", "example.com:8443", "example.com.b.example"} {
			req := secretRequest("GET /", "Authorization", bearer)
			req.Host = host
			equal(t, do(t, f.clientVia("http", http2), req).status, http.StatusMisdirectedRequest)
		}
		equalList(t, f.drain().dials)

		client := f.clientVia("http", http2)
		client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{ServerName: "b.example", InsecureSkipVerify: true}
		do(t, client, secretRequest("GET /", "Authorization", bearer))
		equal(t, (<-f.heard).TLS.ServerName, "example.com")
	})
}

func TestARedirectOrAnotherHostGetsOnlyTheStandIn(t *testing.T) {
	f := newSecretFixture(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://a.example/?from="+r.Header.Get("X-Api-Key"), http.StatusFound)
	}, nil, testSecret())
	f.allow("a.example")
	heard := make(chan string, 1)
	f.site(httpServer(t, func(_ http.ResponseWriter, r *http.Request) { heard <- r.RequestURI + " " + r.Header.Get("X-Api-Key") }))
	f.call("GET /", "X-Api-Key", standIn)
	equal(t, <-heard, "/?from="+standIn+" "+standIn)
}

func TestOtherHostsStayOpaque(t *testing.T) {
	f := newSecretFixture(t, hello, nil, testSecret())
	f.allow("example.com")
	f.place(publicIP+":8443", f.server.Listener.Addr().String())
	conn := tls.Client(f.tunnelTo("example.com:8443"), &tls.Config{InsecureSkipVerify: true})
	equal(t, conn.Handshake(), nil)
	equal(t, conn.ConnectionState().PeerCertificates[0].Equal(f.server.Certificate()), true)
}

func TestASecretCrossesPlainHTTPOnlyToLoopback(t *testing.T) {
	s := testSecret()
	s.Scopes = []secret.Scope{{Host: "a.example:80"}, {Host: "localhost:9000"}}
	f := newSecretFixture(t, hello, nil, s)
	heard := make(chan string, 1)
	server := httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		heard <- r.Header.Get("X-Api-Key")
		echoBody(w, r)
	})
	f.site(server)
	f.place("127.0.0.1:9000", server)
	const request = "GET / HTTP/1.1\r\nHost: a.example\r\nX-Api-Key: " + standIn + "\r\nConnection: close\r\n\r\n"
	inTunnel := func() string {
		p := f.tunnelTo("a.example:80")
		p.say(request)
		return p.rest()
	}
	f.refused("never sent over plain HTTP", "GET http://a.example/", "X-Api-Key", standIn)
	contains(t, inTunnel(), "403", "never sent over plain HTTP")
	f.allow("a.example")
	f.call("GET http://a.example/", "X-Api-Key", standIn)
	equal(t, <-heard, standIn)
	inTunnel()
	equal(t, <-heard, standIn)

	chunked := secretRequest("POST http://localhost:9000/", "X-Api-Key", standIn)
	chunked.ContentLength = -1
	equal(t, do(t, f.client(), chunked).body, "body "+standIn)
	equal(t, <-heard, realKey)

	l := listen(t)
	go f.ServeSecretHost(l, "localhost", 9000) //nolint:errcheck // it ends with the proxy
	direct := dialPeer(t, l.Addr().String())
	direct.say(strings.Replace(request, "a.example", "127.0.0.1:9000", 1))
	contains(t, direct.head(), "200")
	equal(t, <-heard, realKey)
}

func TestADenyWinsOverASecret(t *testing.T) {
	for _, deny := range []string{"!example.com", "!" + publicIP, "!*"} {
		f := newSecretFixture(t, hello, nil, testSecret())
		client := f.clientVia("http", false)
		equal(t, do(t, client, secretRequest("GET /", "Authorization", bearer)).body, "hello")
		<-f.heard
		f.allow(deny)
		f.Recheck()
		equal(t, len(f.openConns()), 0)
		for status := 0; status != http.StatusForbidden; { // the first may meet the connection that was cut
			status = do(t, client, secretRequest("GET /", "Authorization", bearer)).status
			equal(t, len(f.heard), 0)
		}
	}
}

func TestASecretGoesOnlyToATrustedCertificate(t *testing.T) {
	f := newSecretFixture(t, hello, []string{"NODE_EXTRA_CA_CERTS="}, testSecret())
	got := f.call("GET /", "Authorization", bearer)
	contains(t, fmt.Sprint(got.status, got.body), "502", "unknown authority", "SSL_CERT_FILE")
	equal(t, len(f.heard), 0)
}

func TestARouteTrustsTheUsersAuthorities(t *testing.T) {
	f := newSecretFixture(t, hello, nil, testSecret())
	equal(t, callRoute(t, f.serveRoute(secretURL), "POST /v1/messages", "X-Api-Key", standIn).body, "hello")
}

func TestASecretGoesThroughTheUpstreamProxyWithinTLS(t *testing.T) {
	f := newSecretFixture(t, hello, []string{"HTTPS_PROXY=" + upstreamURL}, testSecret())
	heads := make(chan string, 1)
	f.place(upstreamAddr, tcpServer(t, func(p peer) {
		heads <- p.head()
		p.say("HTTP/1.1 200 OK\r\n\r\n")
		newGroup(nil).join(p.TCPConn, must(net.Dial("tcp", f.server.Listener.Addr().String())))
	}))
	equal(t, f.call("GET /", "Authorization", bearer).body, "hello")
	contains(t, <-heads, "CONNECT example.com:443", upstreamToken)
	equal(t, (<-f.heard).Header.Get("Authorization"), "Bearer "+realKey)
	equalList(t, f.drain().dials, upstreamAddr)
}

func TestTheAuthorityIsValidOnlyForTheSecretsHosts(t *testing.T) {
	for _, hosts := range [][]string{{"example.com"}, {"10.0.0.5"}, {"example.com", "2001:db8::1"}} {
		a := must(newAuthority(hosts))
		roots := x509.NewCertPool()
		roots.AddCert(a.root)
		verify := func(host string) error {
			_, err := must(x509.ParseCertificate(must(a.issue(host)).Certificate[0])).Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
			return err
		}
		for _, host := range hosts {
			equal(t, verify(host), nil)
		}
		for _, host := range []string{"b.example", "10.0.0.6", "2001:db8::2"} {
			contains(t, fmt.Sprint(verify(host)), "not authorized to sign")
		}
	}
	equal(t, newFixture(t, nil).Authority() == nil, true)
}

func TestAClientThatPinsCertificatesIsExplained(t *testing.T) {
	f := newSecretFixture(t, hello, nil, testSecret())
	conn := tls.Client(f.tunnelTo("example.com:443"), &tls.Config{ServerName: "example.com", RootCAs: x509.NewCertPool()})
	contains(t, fmt.Sprint(conn.Handshake()), "unknown authority")
	eventually(t, "the client has left", func() bool { return f.busy.Load() == 0 })
	contains(t, fmt.Sprint(f.drain().events), "pins certificates", "--env")
}

func TestAValueThatFailsOrIsRejected(t *testing.T) {
	values, rejected := make(chan string, 2), make(chan string, 1)
	values <- "two\nlines"
	values <- realKey
	close(values)
	s := testSecret()
	s.Rejected = func(value string) { rejected <- value }
	s.Value = func(context.Context) (string, error) {
		if value, ok := <-values; ok {
			return value, nil
		}
		return "", errors.New("sign in again, not with " + realKey)
	}
	f := newSecretFixture(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }, nil, s)
	contains(t, f.call("GET /", "Authorization", bearer).body, "control character")
	equal(t, f.call("GET /", "Authorization", bearer).status, http.StatusUnauthorized)
	equal(t, <-rejected, realKey)
	got := f.call("GET /", "Authorization", bearer)
	contains(t, got.body, "sign in again")
	lacks(t, fmt.Sprint(got, f.drain()), realKey, "lines")
}

func TestAFilterAnswersRefusesOrPassesOn(t *testing.T) {
	s := testSecret("POST /*")
	s.Scopes[0].Filter = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/refuse":
				secret.Refuse(w, r, "not that", "try this")
			case "/outside":
				client := &http.Client{Transport: secret.OutsideOf(r.Context()).Transport}
				fmt.Fprint(w, len(do(t, client, must(http.NewRequest(http.MethodPost, secretURL, strings.NewReader(realKey)))).body))
			case "/twice":
				r.Header.Set("Authorization", bearer)
				first := httptest.NewRecorder()
				next.ServeHTTP(first, r)
				r.Body, r.ContentLength = io.NopCloser(io.MultiReader(first.Body, strings.NewReader(" again"))), -1
				next.ServeHTTP(w, r)
			default:
				panic("planted")
			}
		})
	}
	f := newSecretFixture(t, echoBody, nil, s)
	f.refused("not that; try this", "POST /refuse")
	contains(t, fmt.Sprint(f.drain().events), "false not that try this")
	equal(t, f.call("POST /outside").body, fmt.Sprint(len(realKey)))
	<-f.heard
	equal(t, f.call("POST /twice").body, "body "+standIn+" again")
	equal(t, (<-f.heard).Header.Get("Authorization"), "Bearer "+realKey)

	bugs := make(chan *panics.Error, 1)
	f.clients.onPanic = func(bug *panics.Error) { bugs <- bug }
	if resp, err := f.clientVia("http", true).Do(secretRequest("POST /bug")); err == nil {
		resp.Body.Close()
		t.Error("a panic gave a whole reply")
	}
	equal(t, (<-bugs).Value, "planted")
}
