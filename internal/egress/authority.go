package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"sync"
	"time"
)

// An authority signs certificates for the hosts of one sandbox's secrets. Its
// keys are never stored, and it is valid for no other name.
type authority struct {
	root   *x509.Certificate
	key    *ecdsa.PrivateKey
	leaves map[string]func() (*tls.Certificate, error) // each made on first use
}

func newAuthority(hosts []string) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	a := &authority{key: key, leaves: make(map[string]func() (*tls.Certificate, error))}
	template := newTemplate("usher sandbox authority " + rand.Text()[:8])
	template.IsCA, template.MaxPathLenZero, template.KeyUsage = true, true, x509.KeyUsageCertSign
	template.PermittedDNSDomainsCritical = true
	for _, host := range hosts {
		if a.leaves[host] != nil {
			continue
		}
		a.leaves[host] = sync.OnceValues(func() (*tls.Certificate, error) { return a.issue(host) })
		if ip := parseIP(host); ip != nil {
			template.PermittedIPRanges = append(template.PermittedIPRanges, &net.IPNet{IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip))})
		} else {
			template.PermittedDNSDomains = append(template.PermittedDNSDomains, host)
		}
	}
	// A kind of name that no constraint mentions would be unconstrained.
	if template.PermittedDNSDomains == nil {
		template.PermittedDNSDomains = []string{"invalid"}
	}
	if template.PermittedIPRanges == nil {
		template.ExcludedIPRanges = []*net.IPNet{
			{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}, {IP: net.IPv6zero, Mask: net.CIDRMask(0, 128)},
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("make the sandbox's certificate authority: %w", err)
	}
	a.root, err = x509.ParseCertificate(der)
	return a, err
}

// parseIP returns an address in its shortest form, or nil for a name.
func parseIP(host string) net.IP {
	ip := net.ParseIP(host)
	if v4 := ip.To4(); v4 != nil {
		return v4
	}
	return ip
}

func newTemplate(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{name}}, // GnuTLS would hold a common name to the constraints
		NotBefore:             now.AddDate(0, 0, -1),
		NotAfter:              now.AddDate(2, 0, 0), // macOS refuses more than 825 days
		BasicConstraintsValid: true,
	}
}

func (a *authority) issue(host string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := newTemplate("usher sandbox proxy")
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if ip := parseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.root, key.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// Authority returns, in PEM, the certificate that clients must trust to use
// the secrets. It is nil if there are none.
func (p *Proxy) Authority() []byte {
	if p.authority == nil {
		return nil
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.authority.root.Raw})
}
