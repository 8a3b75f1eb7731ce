package mcpgateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
)

const helperTimeout = 30 * time.Second

// A remote is the link to an HTTP or SSE server. As the transport of that
// link's client, it adds the headers and keeps every request to one origin.
type remote struct {
	mcp.Connection
	url      *url.URL
	headers  http.Header
	protocol atomic.Pointer[string]
	denied   func(*url.URL) error
}

func (g *Gateway) dialRemote(ctx context.Context, e *entry, stderr io.Writer) (link, error) {
	target, err := url.Parse(e.URL)
	if err != nil {
		return nil, errors.New("its url is not valid")
	}
	r := &remote{url: target, headers: make(http.Header), denied: g.denied}
	if password, _ := target.User.Password(); target.User != nil {
		(&http.Request{Header: r.headers}).SetBasicAuth(target.User.Username(), password)
		target.User = nil
	}
	extra, err := g.helperHeaders(ctx, e, stderr)
	if err != nil {
		return nil, err
	}
	for _, headers := range []map[string]string{e.Headers, extra} {
		for name, value := range headers {
			r.headers.Set(name, value)
		}
	}
	client := &http.Client{Transport: r}
	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: target.String(), HTTPClient: client, MaxEventSize: maxMessage}
	if e.Transport == environment.SSE {
		transport = &mcp.SSEClientTransport{Endpoint: target.String(), HTTPClient: client, MaxEventSize: maxMessage}
	}
	if r.Connection, err = transport.Connect(ctx); err != nil {
		return nil, err
	}
	return r, nil
}

// RoundTrip sees every hop of a redirect, and the address that an SSE server
// names for its messages.
func (r *remote) RoundTrip(request *http.Request) (*http.Response, error) {
	if !environment.SameOrigin(request.URL, r.url) {
		return nil, fmt.Errorf("it points to another origin, %s://%s, which usher does not follow", request.URL.Scheme, request.URL.Host)
	}
	if err := r.denied(r.url); err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	if agreed := r.protocol.Load(); agreed != nil {
		request.Header.Set("Mcp-Protocol-Version", *agreed)
	}
	for name, values := range r.headers {
		if request.Header.Get(name) == "" { // the protocol's own come first
			request.Header[name] = values
		}
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusUnauthorized {
		_ = response.Body.Close()
		return nil, errors.New("it answered 401 Unauthorized; usher cannot sign in through a browser, so give a valid token in the entry's headers")
	}
	// A stream is bounded event by event.
	if response.StatusCode != http.StatusOK || !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		response.Body = http.MaxBytesReader(nil, response.Body, maxMessage)
	}
	return response, nil
}

// expired reports whether a server has forgotten the session.
func expired(err error) bool { return errors.Is(err, mcp.ErrSessionMissing) }

// helperHeaders runs an entry's headersHelper, confined like any other command
// that handles a secret.
func (g *Gateway) helperHeaders(ctx context.Context, e *entry, stderr io.Writer) (map[string]string, error) {
	if e.helper == "" {
		return nil, nil
	}
	helper := e.helperEntry()
	sb, command, err := g.scope().confine(ctx, helper, g.scope().plan(helper), stderr)
	if err != nil {
		return nil, fmt.Errorf("headersHelper: %w", err)
	}
	defer sb.Close()
	command.Timeout = helperTimeout
	var result sandbox.Result
	if result, err = sb.Run(ctx, command, 64<<10); err != nil {
		return nil, fmt.Errorf("headersHelper: %w", err)
	}
	var headers map[string]string
	if result.Code != 0 || json.Unmarshal(result.Stdout, &headers) != nil {
		_, _ = stderr.Write(result.Stderr) // a tail takes anything
		return nil, fmt.Errorf("its headersHelper exited with status %d and no JSON object of headers; %s", result.Code, g.scope().grantHint(helper))
	}
	return headers, nil
}
