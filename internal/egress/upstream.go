package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
	netproxy "golang.org/x/net/proxy"

	"github.com/usher/usher/internal/sys/dirs"
)

// upstreams holds the proxy settings that the user has outside the sandbox.
type upstreams struct {
	http, https *upstreamProxy                   // nil where there is none
	needsProxy  func(*url.URL) (*url.URL, error) // nil for what NO_PROXY exempts
}

// An upstreamProxy is a company's proxy. Its URL may hold a password, so messages name the
// variable and never its value.
type upstreamProxy struct {
	variable string
	scheme   string
	server   target
	user     *url.Userinfo
	err      error // why the variable cannot be used
}

func readUpstreams(env dirs.Environ) *upstreams {
	first := func(names ...string) (name, value string) {
		for _, name := range names {
			if value := strings.TrimSpace(env.Get(name)); value != "" {
				return name, value
			}
		}
		return "", ""
	}
	_, exempt := first("no_proxy", "NO_PROXY")
	matcher := httpproxy.Config{HTTPProxy: "proxy.invalid", NoProxy: exempt}
	return &upstreams{
		http:       parseUpstream(first("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")),
		https:      parseUpstream(first("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")),
		needsProxy: matcher.ProxyFunc(),
	}
}

func parseUpstream(variable, value string) *upstreamProxy {
	if value == "" {
		return nil
	}
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	// An @ after the host means that a password's / ? or # ended the host early.
	u, err := url.Parse(value)
	if err == nil && slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) && !strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		if server, err := urlTarget(u); err == nil {
			return &upstreamProxy{variable: variable, scheme: u.Scheme, server: server, user: u.User}
		}
	}
	return &upstreamProxy{err: fmt.Errorf("%s outside the sandbox is not a proxy's URL; set it to http://, https:// or socks5://[USER:PASSWORD@]HOST:PORT, with the password percent-encoded", variable)}
}

// proxyFor returns the upstream proxy to use for t, or nil to go direct.
func (c *upstreams) proxyFor(t target) (*upstreamProxy, error) {
	h := c.https
	if t.plain || t.port == 80 && c.http != nil { // Node tunnels even its http:// requests
		h = c.http
	}
	if h == nil {
		return nil, nil
	}
	if u, err := c.needsProxy(&url.URL{Scheme: "http", Host: t.String()}); u == nil {
		return nil, err
	}
	return h, h.err
}

func (h *upstreamProxy) isSOCKS() bool { return strings.HasPrefix(h.scheme, "socks") }

// forwards reports whether t's requests go to h as they are, with no tunnel.
// Many proxies allow CONNECT to port 443 only.
func (h *upstreamProxy) forwards(t target) bool { return t.plain && !h.isSOCKS() }

func (h *upstreamProxy) authorize(header http.Header) {
	if h.user != nil {
		header.Set("Proxy-Authorization", "Basic "+basicToken(h.user))
	}
}

func basicToken(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

func (h *upstreamProxy) wrapError(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New("looking up its name: " + dns.Err)
	}
	return fmt.Errorf("the company proxy in %s: %w", h.variable, err)
}

// upstreamError leaves out the proxy's own words, which may quote its credentials.
func upstreamError(status int) error {
	if status == http.StatusProxyAuthRequired {
		return errors.New("it wants credentials (407); put a valid USER:PASSWORD@ in that variable")
	}
	return fmt.Errorf("it answered %d %s", status, http.StatusText(status))
}

// dialUpstream returns a connection through h to t, or just to h if it forwards t.
func (p *Proxy) dialUpstream(ctx context.Context, h *upstreamProxy, t target) (net.Conn, error) {
	addrs, err := p.lookup(ctx, h.server.host, lookupTimeout)
	if err != nil {
		return nil, err
	}
	raw, _, err := p.dialAny(ctx, addrs, h.server.port)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() })
	conn, err := h.handshake(raw, t, p.roots)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return conn, nil
}

func (h *upstreamProxy) handshake(conn net.Conn, t target, roots func() *x509.CertPool) (net.Conn, error) {
	if h.isSOCKS() {
		var auth *netproxy.Auth
		if h.user != nil {
			password, _ := h.user.Password()
			auth = &netproxy.Auth{User: h.user.Username(), Password: password}
		}
		socks, err := netproxy.SOCKS5("tcp", h.server.String(), auth, dialled{conn})
		if err != nil {
			return nil, err
		}
		return socks.Dial("tcp", t.String())
	}
	if h.scheme == "https" {
		secure := tls.Client(conn, &tls.Config{ServerName: h.server.host, RootCAs: roots()})
		if err := secure.Handshake(); err != nil {
			return nil, err
		}
		conn = secure
	}
	if h.forwards(t) {
		return conn, nil
	}
	header := make(http.Header)
	h.authorize(header)
	status, _, err := requestTunnel(conn, t, header)
	if err == nil && status/100 != 2 {
		err = upstreamError(status)
	}
	return conn, err
}

// dialled is a dialer that already has its connection.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(string, string) (net.Conn, error) { return d.conn, nil }

// requestTunnel sends a CONNECT and returns the head of the answer. It reads
// byte by byte, as a server that speaks first may be right behind that head.
func requestTunnel(conn net.Conn, t target, header http.Header) (int, http.Header, error) {
	header.Set("Host", t.String())
	if _, err := conn.Write(formatHead("CONNECT "+t.String()+" HTTP/1.1", header)); err != nil {
		return 0, nil, err
	}
	var head []byte
	for !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")) {
		if len(head) == maxHead {
			return 0, nil, errLongHead
		}
		head = append(head, 0)
		if _, err := io.ReadFull(conn, head[len(head)-1:]); err != nil {
			return 0, nil, fmt.Errorf("reading its answer: %w", err)
		}
	}
	resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head)), nil)
	if err != nil {
		return 0, nil, errNotHTTP
	}
	resp.Body.Close()
	return resp.StatusCode, resp.Header, nil
}
