package mcpgateway

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/url"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/sys/panics"
)

// publish serves a handler to the agent, and returns its URL. Other users and
// web pages can reach loopback on macOS and when nothing is confined, so the
// URL's path is a secret. It must go to no log and no command line.
func (g *Gateway) publish(handler http.Handler) (string, error) {
	path := "/" + rand.Text()
	origin, err := g.config.Agent.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer panics.Recover(func(bug *panics.Error) {
			g.config.Agent.ReportPanic(bug)
			http.Error(w, bug.Error(), http.StatusInternalServerError)
		})
		switch {
		case fromWebPage(r):
			http.Error(w, "usher serves MCP to the agent, not to web pages", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(path)) != 1 || g.ctx.Err() != nil:
			http.NotFound(w, r)
		default:
			handler.ServeHTTP(w, r)
		}
	}))
	return origin + path, err
}

// fromWebPage reports whether a request has another site's Origin, or a Host
// that a site has pointed at loopback.
func fromWebPage(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	origin := r.Header.Get("Origin")
	return host != "127.0.0.1" && host != "localhost" || origin != "" && origin != "http://"+r.Host
}

// catch returns what f returns. A panic is logged, and becomes the error.
func (g *Gateway) catch(f func() error) (err error) {
	defer panics.Recover(func(bug *panics.Error) {
		g.config.Agent.ReportPanic(bug)
		err = bug
	})
	return f()
}

// RecoverMCP returns middleware that answers a request whose handler panics.
// The SDK runs handlers on goroutines of its own, and recovers nothing.
func RecoverMCP(report func(*panics.Error)) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (_ mcp.Result, err error) {
			defer panics.Recover(func(bug *panics.Error) {
				report(bug)
				err = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: bug.Error()}
			})
			return next(ctx, method, request)
		}
	}
}
