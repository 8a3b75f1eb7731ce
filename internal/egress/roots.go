package egress

import (
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
)

// A TrustVariable names a file of authorities for some clients to trust.
type TrustVariable struct {
	Name string
	// Adds is true if they trust the file beside their usual roots, and false
	// if they trust it instead.
	Adds bool
	// Otherwise is the variable that they read when this one is not set.
	Otherwise string
}

// TrustVariables lists each variable after the one that it falls back on.
var TrustVariables = []TrustVariable{
	{Name: "SSL_CERT_FILE"}, // OpenSSL, Go, Python, Ruby, rustls
	{Name: "CURL_CA_BUNDLE", Otherwise: "SSL_CERT_FILE"},
	{Name: "REQUESTS_CA_BUNDLE", Otherwise: "CURL_CA_BUNDLE"},
	{Name: "PIP_CERT", Otherwise: "REQUESTS_CA_BUNDLE"},
	{Name: "AWS_CA_BUNDLE", Otherwise: "REQUESTS_CA_BUNDLE"},
	{Name: "GIT_SSL_CAINFO", Otherwise: "SSL_CERT_FILE"},
	{Name: "CARGO_HTTP_CAINFO", Otherwise: "SSL_CERT_FILE"},
	{Name: "CODEX_CA_CERTIFICATE", Otherwise: "SSL_CERT_FILE"},
	{Name: "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", Otherwise: "SSL_CERT_FILE"},
	{Name: "NODE_EXTRA_CA_CERTS", Adds: true},
	{Name: "DENO_CERT", Adds: true},
}

// SystemBundle returns the file of the system's roots, or "".
func SystemBundle() string {
	for _, path := range []string{
		"/etc/ssl/certs/ca-certificates.crt", // Debian, Arch, Alpine, NixOS
		"/etc/pki/tls/certs/ca-bundle.crt",   // Fedora
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
		"/etc/ssl/ca-bundle.pem", // openSUSE
		"/etc/ssl/cert.pem",      // macOS
	} {
		if survey.Exists(path) {
			return path
		}
	}
	return ""
}

// ReadCertificates returns the certificates in a PEM file, and nothing else
// that it holds. Like the clients, it takes an unreadable file for an empty one.
func ReadCertificates(path string) []byte {
	const maxBundle = 8 << 20
	rest, _ := survey.Head(path, maxBundle)
	var certificates []byte
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return certificates
		}
		if block.Type == "CERTIFICATE" || block.Type == "TRUSTED CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
}

// loadRoots returns the system's roots plus those that the user's variables name.
func loadRoots(env dirs.Environ) *x509.CertPool {
	const maxFiles = 1024
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	paths := filepath.SplitList(env.Get("SSL_CERT_DIR"))
	for _, v := range TrustVariables {
		paths = append(paths, env.Get(v.Name))
	}
	if env.Get("SSL_CERT_FILE") != "" {
		paths = append(paths, SystemBundle()) // Go skips it when that is set
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if path == "" {
			continue
		}
		roots.AppendCertsFromPEM(ReadCertificates(path))
		entries, _ := survey.ReadDir(path, maxFiles) // it may be a directory
		for _, entry := range entries {
			roots.AppendCertsFromPEM(ReadCertificates(filepath.Join(path, entry.Name())))
		}
	}
	return roots
}
