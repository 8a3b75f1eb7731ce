package broker

import (
	"context"
	"log/slog"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/sys/printable"
)

// A Tool is one that a server offers.
type Tool struct {
	Name, Description string
	ReadOnly          bool
}

// Tools asks a registered server for its tools, on behalf of a person who waits for a page.
func Tools(ctx context.Context, hub *core.Hub, log *slog.Logger, c core.Caller, connection string) (tools []Tool, err error) {
	server, err := hub.Server(ctx, c, connection)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	b := Broker{Hub: hub, Log: log, Caller: c}
	err = b.withSession(ctx, server, func(session *mcp.ClientSession) error {
		_, err := listTools(ctx, session, func(tool *mcp.Tool) bool {
			tools = append(tools, Tool{printable.LineOf(tool.Name, 128), printable.LineOf(tool.Description, 160), readOnly(tool)})
			return false // its schema need not stay in memory
		})
		return err
	})
	if err != nil {
		return nil, b.upstreamFailed(server, err)
	}
	return tools, nil
}

func readOnly(tool *mcp.Tool) bool { return tool.Annotations != nil && tool.Annotations.ReadOnlyHint }

func listTools(ctx context.Context, session *mcp.ClientSession, keep func(*mcp.Tool) bool) (tools []*mcp.Tool, err error) {
	const maxTools = 5000
	seen := 0
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		if seen++; seen > maxTools {
			break
		}
		if keep(tool) {
			tools = append(tools, tool)
		}
	}
	return tools, nil
}
