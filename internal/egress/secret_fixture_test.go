package egress

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
)

const secretURL = "https://example.com" // the name on httptest's certificate

func testSecret(requests ...string) secret.Secret {
	return secret.Secret{
		Name: "TOKEN", Source: "--secret", StandIn: standIn, Value: secret.Fixed(realKey + "\n"),
		Scopes: []secret.Scope{{Host: "example.com", Requests: requests}},
	}
}

// A secretFixture is a proxy with secrets, and their host. The host's
// certificate is trusted only through NODE_EXTRA_CA_CERTS.
type secretFixture struct {
	*fixture
	server *httptest.Server
	heard  chan *http.Request
}

func newSecretFixture(t testing.TB, h http.HandlerFunc, env []string, secrets ...secret.Secret) *secretFixture {
	f := &secretFixture{heard: make(chan *http.Request, 64)}
	f.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case f.heard <- r.Clone(r.Context()):
		default:
		}
		h(w, r)
	}))
	f.server.EnableHTTP2 = true
	f.server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	f.server.StartTLS()
	t.Cleanup(f.server.Close)
	file := filepath.Join(t.TempDir(), "company.pem")
	equal(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.server.Certificate().Raw}), 0o600), nil)

	f.fixture = newFixtureWith(t, nil, append([]string{"NODE_EXTRA_CA_CERTS=" + file}, env...), func(f *fixture) {
		f.cfg.Secrets = secrets
		equal(t, f.addSecrets(), nil)
	})
	f.allow()
	f.name("example.com", publicIP)
	f.place(publicIP+":443", f.server.Listener.Addr().String())
	return f
}

// allow sets the host rules that stand beside those of the secrets.
func (f *secretFixture) allow(hosts ...string) {
	layer := policy.Layer{Origin: policy.User, Rules: hostPolicy(hosts...).Rules()}
	for t := range f.secretHosts {
		layer.Rules = append(layer.Rules, policy.Rule{Kind: policy.Secret, Target: t.String(), Secret: "TOKEN", Source: "--secret"})
	}
	f.policy.Store(must(policy.Resolve(policy.Frame{}, layer)))
}

func (f *secretFixture) trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(f.Authority())
	return &tls.Config{RootCAs: roots}
}

func (f *secretFixture) clientVia(scheme string, http2 bool) *http.Client {
	tr := &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: scheme, Host: f.addr}), TLSClientConfig: f.trust(), ForceAttemptHTTP2: http2, DisableCompression: true,
	}
	f.t.Cleanup(tr.CloseIdleConnections)
	return &http.Client{Transport: tr, Timeout: patience}
}

// secretRequest takes "METHOD URL", where a URL of only a path is the secret's host's.
func secretRequest(line string, header ...string) *http.Request {
	method, at, _ := strings.Cut(line, " ")
	if strings.HasPrefix(at, "/") {
		at = secretURL + at
	}
	req := must(http.NewRequest(method, at, strings.NewReader("body "+standIn)))
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	return req
}

func (f *secretFixture) call(line string, header ...string) reply {
	f.t.Helper()
	return do(f.t, f.clientVia("http", false), secretRequest(line, header...))
}

// refused fails unless the request gets 403 and the host hears nothing.
func (f *secretFixture) refused(want, line string, header ...string) {
	f.t.Helper()
	got := f.call(line, header...)
	contains(f.t, fmt.Sprint(line, header, " got ", got.status, got.body), " got 403", want)
	equal(f.t, len(f.heard), 0)
}

// eachProtocol runs a test for both versions of HTTP.
func eachProtocol(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

func basic(user, password string) string {
	return "Basic " + basicToken(url.UserPassword(user, password))
}
