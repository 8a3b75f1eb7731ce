package broker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/hub/web"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/version"
)

const maxReply = 8 << 20

var errRejected = errors.New("it rejected the token")

// withSession opens a session for one use, so that no two agents share one.
// The SDK panics on some malformed replies, which counts as the server's failure.
func (b Broker) withSession(ctx context.Context, server store.Connection, use func(*mcp.ClientSession) error) (err error) {
	defer panics.Recover(func(bug *panics.Error) {
		b.Log.Error("could not handle an MCP server's reply", "connection", server.Name, web.Cause(bug))
		err = bug
	})
	auth := &bearer{token: server.Secret}
	defer func() {
		if err != nil && auth.rejected.Load() {
			err = fmt.Errorf("%w: %w", errRejected, err)
		}
	}()
	httpClient := &http.Client{
		Transport: auth,
		Timeout:   callTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error {
			return errors.New("refused a redirect, which would take the token elsewhere; register the final URL")
		},
	}
	transport := &mcp.StreamableClientTransport{Endpoint: server.URL, HTTPClient: httpClient, MaxRetries: -1, DisableStandaloneSSE: true}
	client := mcp.NewClient(&mcp.Implementation{Name: "usher-hub", Version: version.String()}, nil)
	client.AddReceivingMiddleware(b.recovering)
	session, err := client.Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	return use(session)
}

// A bearer adds a token to each request, and bounds each reply.
type bearer struct {
	token    string
	rejected atomic.Bool
}

func (b *bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	if b.token != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+b.token)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxReply)
		if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden {
			b.rejected.Store(true)
		}
	}
	return resp, err
}

// redact returns an error's text without the server's token or URL.
func redact(err error, server store.Connection) string {
	text := strings.ReplaceAll(err.Error(), server.URL, server.Name)
	if server.Secret != "" {
		text = strings.ReplaceAll(text, server.Secret, "[token]")
	}
	return printable.Line(text)
}
