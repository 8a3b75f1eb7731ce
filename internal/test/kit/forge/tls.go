package forge

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// Host is on loopback but not in a sandbox's NO_PROXY.
const Host = "127.0.0.2"

// Enterprise is the name of a made-up GitHub Enterprise Server.
const Enterprise = "git.example.com"

// Serve starts a TLS server on Host, and returns its address and certificate.
// That is also good for GitHub's names and for Enterprise.
func Serve(t testing.TB, handler http.Handler) (address, certificate string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "forge"}, NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.ParseIP(Host)}, DNSNames: []string{"github.com", "api.github.com", Enterprise},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	l, err := net.Listen("tcp", Host+":0")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{
		Listener: l, Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)},
		TLS: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}},
	}
	server.EnableHTTP2, server.TLS.NextProtos = true, []string{"h2", "http/1.1"}
	server.StartTLS()
	t.Cleanup(server.Close)
	return l.Addr().String(), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}
