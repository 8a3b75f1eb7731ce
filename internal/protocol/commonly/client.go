// Package commonly holds the wire types of a Commonly instance and a client
// for it. The client works with old and new instances and with usher's hub.
// Fields marked as extensions are usher's own; an instance ignores them.
//
// The server is not trusted: replies are bounded, redirects never leave its
// origin, and no error holds the token.
package commonly

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/version"
)

const (
	// HubHeader is set on every reply of usher's hub.
	HubHeader = "X-Usher-Hub"
	// ProtocolHeader is set on every reply of a hub that is past level 1.
	ProtocolHeader = "X-Usher-Protocol"
	// ProtocolLevel counts usher's extensions.
	//
	//	1: held lists, partial heartbeats, phases and refusals
	//	2: turns, with their stop and undo; reports from seats that no daemon runs
	ProtocolLevel = 2
	// RuntimePrefix starts the routes that take an agent's token.
	RuntimePrefix = "/api/agents/runtime"

	maxReply      = 16 << 20
	maxErrorReply = 64 << 10
	maxRedirects  = 5

	readTimeout   = 30 * time.Second
	writeTimeout  = 60 * time.Second
	uploadTimeout = 120 * time.Second
)

// shared is one pool for all clients. A daemon holds a connection per seat,
// so the buffers are small, and many may rest between two polls.
var shared = sync.OnceValue(func() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			DialContext:            (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: time.Minute}).DialContext,
			TLSHandshakeTimeout:    10 * time.Second,
			ForceAttemptHTTP2:      true,
			MaxIdleConnsPerHost:    512,
			IdleConnTimeout:        time.Minute,
			MaxResponseHeaderBytes: 64 << 10,
			ReadBufferSize:         2 << 10,
			WriteBufferSize:        1 << 10,
		},
		CheckRedirect: sameOrigin,
	}
})

func sameOrigin(req *http.Request, via []*http.Request) error {
	first := via[0]
	switch {
	case req.URL.Scheme != first.URL.Scheme || !strings.EqualFold(req.URL.Host, first.URL.Host):
		return fmt.Errorf("refused a redirect to another origin, %s://%s; if the instance has moved, log in at its new address", req.URL.Scheme, req.URL.Host)
	case req.Method != first.Method:
		return errors.New("refused a redirect that would drop the request's body")
	case len(via) >= maxRedirects:
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	return nil
}

// A Client calls one instance with one token. It is safe for concurrent use.
type Client struct {
	base  string
	token string
	level *atomic.Int32 // of the server's extensions; zero if it is no hub
}

// New returns a client for the instance at baseURL. The token may be empty.
func New(baseURL, token string) (*Client, error) {
	u, err := url.Parse(baseURL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.User != nil || strings.ContainsAny(baseURL, "?#") {
		return nil, errors.New("the instance's address must be an http or https URL with no login, query or fragment, such as https://hub.example.com")
	}
	return &Client{base: strings.TrimRight(u.String(), "/"), token: token, level: new(atomic.Int32)}, nil
}

// WithToken returns a client for the same instance that sends another token.
func (c *Client) WithToken(token string) *Client {
	return &Client{base: c.base, token: token, level: c.level}
}

// URL returns the instance's address, without a final slash.
func (c *Client) URL() string { return c.base }

// IsHub reports whether the last successful reply came from usher's hub.
func (c *Client) IsHub() bool { return c.level.Load() >= 1 }

// HasTurns reports whether it came from a hub that takes reports on turns.
func (c *Client) HasTurns() bool { return c.level.Load() >= 2 }

func levelOf(header http.Header) int32 {
	if header.Get(HubHeader) == "" {
		return 0
	}
	level, _ := strconv.ParseInt(header.Get(ProtocolHeader), 10, 32) // the first hubs send none
	return max(1, int32(level))
}

// Path fills each %s of a route with one escaped segment.
func Path(route string, segments ...string) string {
	args := make([]any, len(segments))
	for i, segment := range segments {
		args[i] = url.PathEscape(segment)
	}
	return fmt.Sprintf(route, args...)
}

// Do calls a route, which may end in a query. It sends in as JSON unless that
// is nil, and decodes the reply into out unless that is nil. A status outside
// 2xx is an *Error.
func (c *Client) Do(ctx context.Context, method, path string, in, out any) error {
	r := request{method: method, path: path, timeout: writeTimeout}
	if method == http.MethodGet {
		r.timeout = readTimeout
	}
	if in != nil {
		body, err := json.Marshal(in)
		if err != nil {
			return err
		}
		r.body, r.contentType = body, "application/json"
	}
	return c.send(ctx, r, out)
}

// call is Do for a typed reply.
func call[T any](ctx context.Context, c *Client, method, path string, in any) (T, error) {
	var out T
	err := c.Do(ctx, method, path, in, &out)
	return out, err
}

type request struct {
	method, path string
	contentType  string
	body         []byte
	timeout      time.Duration
	sink         io.Writer // takes a reply that is a file
}

func (c *Client) send(ctx context.Context, r request, out any) error {
	route, _, _ := strings.Cut(r.path, "?")
	if err := c.exchange(ctx, r, route, out); err != nil {
		return fmt.Errorf("%s %s%s: %w", r.method, c.base, route, err)
	}
	return nil
}

func (c *Client) exchange(ctx context.Context, r request, route string, out any) error {
	for segment := range strings.SplitSeq(strings.TrimPrefix(route, "/"), "/") {
		if segment == "" || segment == "." || segment == ".." {
			return fmt.Errorf("%q is not a valid id", segment)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, r.method, c.base+"/"+strings.TrimPrefix(r.path, "/"), bytes.NewReader(r.body))
	if err != nil {
		return c.scrub(err)
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", userAgent())
	if r.contentType != "" {
		req.Header.Set("Content-Type", r.contentType)
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := shared().Do(req)
	if err != nil {
		return c.scrub(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorReply)) // the status is the news
		return newError(resp, c.redact(body))
	}
	c.level.Store(levelOf(resp.Header))
	if r.sink != nil {
		return c.copyFile(r.sink, resp)
	}
	return c.decode(resp, out)
}

func (c *Client) decode(resp *http.Response, out any) error {
	var body []byte
	var err error
	if resp.ContentLength <= maxReply {
		if body, err = io.ReadAll(io.LimitReader(resp.Body, maxReply+1)); err != nil {
			return c.scrub(err)
		}
	}
	if resp.ContentLength > maxReply || len(body) > maxReply {
		return fmt.Errorf("the reply is larger than the limit of %d MiB", maxReply>>20)
	}
	if out == nil {
		return nil
	}
	if tooManyItems(body) {
		return fmt.Errorf("the reply has a list that is longer than the limit of %d", maxItems)
	}
	if err := json.Unmarshal(c.redact(body), out); err != nil {
		return fmt.Errorf("%w: %s", ErrGarbage, printable.Line(err.Error()))
	}
	return nil
}

// redact keeps a server that echoes the token from putting it in a log, or
// in a prompt. Text too short to be a secret could match anything.
func (c *Client) redact(body []byte) []byte {
	if len(c.token) < 12 || !bytes.Contains(body, []byte(c.token)) {
		return body
	}
	return bytes.ReplaceAll(body, []byte(c.token), []byte("[token]"))
}

// scrub drops the URL that net/http puts in its errors, which a redirect lets
// the server choose.
func (c *Client) scrub(err error) error {
	if wrapped := new(url.Error); errors.As(err, &wrapped) {
		err = wrapped.Err
	}
	if clean := printable.Line(string(c.redact([]byte(err.Error())))); clean != err.Error() {
		return errors.New(clean)
	}
	return err
}

var userAgent = sync.OnceValue(func() string { return "usher/" + version.String() })
