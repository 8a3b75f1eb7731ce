package verify

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"os"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
)

// addSecret tries one host of a secret. Other rules show that the value's
// variable and file are out of reach.
func (pl *plan) addSecret(p *sandbox.Preview, r policy.Rule) {
	if variable := p.StandInVariable(r.Secret); variable != "" {
		pl.add(p, r, "use", "$"+variable+" at "+r.Target, probe{use, r.Target, variable})
	} else {
		pl.add(p, r, "reach", r.Target, probe{Action: ask, Target: r.Target})
	}
}

func declaresUse(p *sandbox.Preview, pr probe) bool {
	return slices.ContainsFunc(p.Active(policy.Secret), func(r policy.Rule) bool {
		return r.Target == pr.Target && p.StandInVariable(r.Secret) == pr.Identity
	})
}

// useSecret does as a client does, up to the point where the proxy would send
// the request on. It first asks, so that no tunnel opens to any other host.
func (p probe) useSecret() bool {
	standIn := os.Getenv(p.Identity)
	if standIn == "" || !(probe{Action: ask, Target: p.Target}).try() {
		return false
	}
	bundle, _ := os.ReadFile(os.Getenv("SSL_CERT_FILE")) // with none, the handshake fails
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	client := &http.Client{Timeout: patience, Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: ownProxy()}), TLSClientConfig: &tls.Config{RootCAs: roots},
	}}
	resp, err := client.Do(&http.Request{
		Method: sandbox.AskMethod, URL: &url.URL{Scheme: "https", Host: p.Target}, Header: http.Header{"Authorization": {"Bearer " + standIn}},
	})
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusNoContent
}
