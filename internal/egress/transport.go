package egress

import (
	"bufio"
	"context"
	"crypto/tls"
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

type transportKey struct {
	target
	http2 bool
}

// transportTo returns the pool of connections to t, for requests that usher makes itself.
func (p *Proxy) transportTo(t target, http2 bool) *http.Transport {
	p.transportsMu.Lock()
	defer p.transportsMu.Unlock()
	key := transportKey{t, http2}
	if tr := p.transports[key]; tr != nil {
		return tr
	}
	tr := newTransport(func(context.Context, string, string) (conn net.Conn, err error) {
		// The transport dials in a goroutine of its own.
		err = p.clients.catch(func() error {
			c, _, f := p.open(t, false)
			if f != nil {
				return f
			}
			conn = readAhead{c, bufio.NewReaderSize(c, 128<<10)}
			return nil
		})
		return conn, err
	})
	tr.ForceAttemptHTTP2, tr.DisableCompression = http2, true
	if !t.plain {
		tr.TLSClientConfig = &tls.Config{RootCAs: p.roots()}
	}
	if via, err := p.upstreams().proxyFor(t); err == nil && via != nil && via.forwards(t) {
		// open dials the upstream proxy; this gives requests the form it needs.
		tr.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: via.server.String(), User: via.user})
	}
	p.transports[key] = tr
	return tr
}

// An outsideTransport reaches any host that is not denied.
type outsideTransport struct{ proxy *Proxy }

func (o outsideTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	t, err := urlTarget(req.URL)
	if err != nil {
		return nil, err
	}
	t.chosen, t.plain = true, req.URL.Scheme == "http"
	return o.proxy.transportTo(t, true).RoundTrip(req)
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

// A readAhead saves system calls, of which TLS would make one for each record.
type readAhead struct {
	net.Conn
	r *bufio.Reader
}

func (c readAhead) Read(b []byte) (int, error) { return c.r.Read(b) }
