// Package broker serves a grant as an MCP server. It calls the real server
// itself, so an agent never holds that server's token.
package broker

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/hub/web"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/version"
)

// callTimeout is below the time for which clients wait on a write.
const callTimeout = 55 * time.Second

// A Broker is one grant, as one agent uses it.
type Broker struct {
	Hub     *core.Hub
	Log     *slog.Logger
	Caller  core.Caller
	GrantID string
}

// ServeHTTP answers one request of stateless streamable HTTP.
func (b Broker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	server := mcp.NewServer(&mcp.Implementation{Name: core.BrokerName, Version: version.String()},
		&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	server.AddReceivingMiddleware(b.recovering, func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			// Not ctx: the SDK keeps this request's details in it, and its
			// client would send them on to the real server.
			limited, cancel := context.WithTimeout(r.Context(), callTimeout)
			defer cancel()
			switch req := req.(type) {
			case *mcp.ListToolsRequest:
				return b.list(limited)
			case *mcp.CallToolRequest:
				return b.call(limited, req.Params), nil
			default:
				return next(ctx, method, req)
			}
		}
	})
	// The caller's token has been checked, and a proxy on loopback may pass on any Host.
	options := &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true}
	mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options).ServeHTTP(w, r)
}

// recovering confines a panic to its message. The SDK handles each in a
// goroutine of its own, where net/http's recovery does not reach.
func (b Broker) recovering(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
		defer panics.Recover(func(bug *panics.Error) {
			b.Log.Error("could not handle an MCP message", "grant", b.GrantID, "method", method, web.Cause(bug))
			result, err = nil, core.AsRefusal(bug)
		})
		return next(ctx, method, req)
	}
}

// list offers nothing for a grant that has ended, so that a turn can still start.
func (b Broker) list(ctx context.Context) (*mcp.ListToolsResult, error) {
	result := &mcp.ListToolsResult{Tools: []*mcp.Tool{}}
	loan, err := b.Hub.Loan(ctx, b.Caller, b.GrantID)
	if err != nil {
		if refusal := b.refusal(err); refusal.Status >= http.StatusInternalServerError {
			return nil, refusal
		}
		return result, nil
	}
	err = b.withSession(ctx, loan.Server, func(session *mcp.ClientSession) error {
		tools, err := lentTools(ctx, session, loan)
		result.Tools = append(result.Tools, tools...)
		return err
	})
	if err != nil {
		return nil, b.upstreamFailed(loan.Server, err)
	}
	return result, nil
}

func (b Broker) call(ctx context.Context, params *mcp.CallToolParamsRaw) *mcp.CallToolResult {
	loan, call, err := b.Hub.BeginCall(ctx, b.Caller, b.GrantID, params.Name, params.Arguments)
	if err != nil {
		return refused(b.refusal(err))
	}
	var result *mcp.CallToolResult
	err = b.withSession(ctx, loan.Server, func(session *mcp.ClientSession) (err error) {
		result, err = forward(ctx, session, loan, params)
		return err
	})
	refusal, isRefusal := errors.AsType[*core.Refusal](err)
	switch {
	case isRefusal:
		call.Outcome, call.Reason, result = store.CallRefused, refusal.Code, refused(refusal)
	case err != nil:
		refusal = b.upstreamFailed(loan.Server, err)
		call.Outcome, call.Reason, result = "error", refusal.Code, refused(refusal)
	case result.IsError:
		call.Outcome, call.Reason = "error", "tool_error"
	default:
		call.Outcome = "ok"
	}
	if err := b.Hub.EndCall(context.WithoutCancel(ctx), call); err != nil {
		b.Log.Error("could not record the outcome of a call", "grant", b.GrantID, "error", err)
	}
	return result
}

func forward(ctx context.Context, session *mcp.ClientSession, loan core.Loan, params *mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
	if loan.WriteMode == core.GrantRead {
		tools, err := lentTools(ctx, session, loan)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(tools, func(t *mcp.Tool) bool { return t.Name == params.Name }) {
			return nil, &core.Refusal{Code: "write_mode_not_allowed", Message: "This grant is for reading, and the server does not mark that tool as read-only"}
		}
	}
	call := &mcp.CallToolParams{Name: params.Name}
	if len(params.Arguments) > 0 {
		call.Arguments = params.Arguments
	}
	result, err := session.CallTool(ctx, call)
	if err != nil {
		return nil, err
	}
	return &mcp.CallToolResult{Content: result.Content, StructuredContent: result.StructuredContent, IsError: result.IsError}, nil
}

// lentTools returns those of the server's tools that the grant covers.
func lentTools(ctx context.Context, session *mcp.ClientSession, loan core.Loan) ([]*mcp.Tool, error) {
	return listTools(ctx, session, func(tool *mcp.Tool) bool {
		return slices.Contains(loan.Tools, tool.Name) && (readOnly(tool) || loan.WriteMode == core.GrantWrite)
	})
}

// refusal returns what to tell the agent about err, and logs what it keeps back.
func (b Broker) refusal(err error) *core.Refusal {
	refusal := core.AsRefusal(err)
	if refusal.Status >= http.StatusInternalServerError && !errors.Is(err, context.Canceled) {
		b.Log.Error("could not check a grant", "grant", b.GrantID, "error", err)
	}
	return refusal
}

// upstreamFailed keeps the cause from the agent, as it may hold the server's URL.
func (b Broker) upstreamFailed(server store.Connection, err error) *core.Refusal {
	b.Log.Warn("an MCP server failed", "connection", server.Name, "error", redact(err, server))
	message := "The server " + server.Name + " failed; the hub's log has the cause"
	if errors.Is(err, errRejected) {
		message = "The server " + server.Name + " rejects the hub's token; an admin must register it again with a good one"
	}
	return &core.Refusal{Status: http.StatusFailedDependency, Code: "upstream_failed", Message: message}
}

func refused(r *core.Refusal) *mcp.CallToolResult {
	text, _ := json.Marshal(struct { // strings always encode
		Error   string `json:"error"`
		Message string `json:"message"`
	}{r.Code, r.Message})
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}
}
