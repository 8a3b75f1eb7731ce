package model

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usher/usher/internal/test/kit"
)

// An Internet stands in for every provider's hosts at once. It is an upstream
// proxy on loopback that leads each tunnel to one TLS server, which records
// the request and plays the script. It connects to nothing else.
type Internet struct {
	*Server
	// ServeMux takes handlers for other requests, by patterns such as
	// "POST auth.example/token". What none of them fits goes to the Server.
	*http.ServeMux
	Proxy     string // the URL for HTTPS_PROXY
	Authority string // the PEM certificate that signs for every host

	mu       sync.Mutex
	rejects  func(Arrival) bool
	arrivals []Arrival
}

// An Arrival is a request as a provider received it.
type Arrival struct {
	Method, Host, Path, Query string
	Header                    http.Header
	Body                      string
}

// Credentials returns the headers that authenticate the request, or "".
func (a Arrival) Credentials() string {
	var found []string
	for _, name := range []string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key"} {
		if value := a.Header.Get(name); value != "" {
			found = append(found, name+": "+value)
		}
	}
	return strings.Join(found, ", ")
}

// String returns a line such as "POST api.example/v1/messages X-Api-Key: key".
func (a Arrival) String() string {
	return strings.TrimSpace(a.Method + " " + a.Host + a.Path + " " + a.Credentials())
}

// StartInternet serves until the test ends.
func StartInternet(t testing.TB, steps ...Step) *Internet {
	ca := newAuthority(t)
	i := &Internet{Server: Start(t, steps...), ServeMux: http.NewServeMux()}
	i.Authority = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.cert.Raw}))
	i.Handle("/", i.Server)

	hosts := httptest.NewUnstartedServer(i)
	hosts.EnableHTTP2 = true
	hosts.Config.ErrorLog = log.New(io.Discard, "", 0) // clients hang up when they exit
	hosts.TLS = &tls.Config{GetCertificate: ca.certify, NextProtos: []string{"h2", "http/1.1"}}
	hosts.StartTLS()
	t.Cleanup(func() {
		hosts.CloseClientConnections()
		hosts.Close()
	})
	i.Proxy = kit.Proxy(t, hosts.Listener.Addr().String())
	return i
}

// Env returns the variables that lead a program here, given the path of a file
// that holds Authority.
func (i *Internet) Env(authorityFile string) []string {
	return []string{
		"HTTPS_PROXY=" + i.Proxy, "NO_PROXY=127.0.0.1,localhost",
		"NODE_EXTRA_CA_CERTS=" + authorityFile, "CODEX_CA_CERTIFICATE=" + authorityFile,
	}
}

// Reject says which requests get a 401.
func (i *Internet) Reject(which func(Arrival) bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.rejects = which
}

// Take returns what has arrived since it was last called.
func (i *Internet) Take() []Arrival {
	i.mu.Lock()
	defer i.mu.Unlock()
	taken := i.arrivals
	i.arrivals = nil
	return taken
}

// Lines returns each distinct arrival as a line, sorted.
func Lines(arrivals []Arrival) []string {
	var lines []string
	for _, a := range arrivals {
		lines = append(lines, a.String())
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// ServeHTTP records a request and answers it.
func (i *Internet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return // the client went away
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	arrival := Arrival{r.Method, strings.TrimSuffix(r.Host, ":443"), r.URL.Path, r.URL.RawQuery, r.Header.Clone(), string(body)}
	i.mu.Lock()
	i.arrivals = append(i.arrivals, arrival)
	rejects := i.rejects
	i.mu.Unlock()
	if rejects != nil && rejects(arrival) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, `{"type":"error","error":{"type":"authentication_error","message":`+quote("not valid: "+arrival.Credentials())+`}}`)
		return
	}
	i.ServeMux.ServeHTTP(w, r)
}

// An authority certifies whichever host a client asks for.
type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

func newAuthority(t testing.TB) *authority {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := certificateFor("Test authority")
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return &authority{cert, key}
}

func (a *authority) certify(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	host := cmp.Or(hello.ServerName, "localhost")
	template := certificateFor(host)
	template.DNSNames, template.ExtKeyUsage = []string{host}, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

func certificateFor(name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
}
