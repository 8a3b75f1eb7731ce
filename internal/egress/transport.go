package egress

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
)

// Transport returns a RoundTripper for callers outside the jail that must obey
// the policy. It is a client of the proxy like any other, except that the
// proxy's refusals are errors, whose text says how to allow the host.
func (p *Proxy) Transport() http.RoundTripper {
	t := newTransport(func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		p.clients.start(far, p.serve)
		return near, nil
	})
	t.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "usher"})
	t.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
		return proxyError(resp.Header)
	}
	return policyTransport{t}
}

func newTransport(dial func(context.Context, string, string) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext:            dial,
		ForceAttemptHTTP2:      true,
		MaxIdleConns:           maxIdle,
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idleTimeout,
		TLSHandshakeTimeout:    connectTimeout,
		ResponseHeaderTimeout:  stallTimeout,
		MaxResponseHeaderBytes: maxHead,
	}
}

type policyTransport struct{ inner *http.Transport }

func (t policyTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Host != "" && req.Host != req.URL.Host {
		// The request line would name req.Host, and that is where it would go.
		req = req.Clone(req.Context())
		req.Host = ""
	}
	resp, err := t.inner.RoundTrip(req)
	if err != nil || req.URL.Scheme != "http" { // inside TLS, the header is the server's
		return resp, err
	}
	if err := proxyError(resp.Header); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

func proxyError(h http.Header) error {
	if text := h.Get(errorHeader); text != "" {
		return errors.New(text)
	}
	return nil
}
