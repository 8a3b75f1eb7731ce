package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/frontend/mcp"
	"github.com/usher/usher/internal/sandbox"
)

func init() { register("mcp", mcpCommand) }

func mcpCommand() *cobra.Command {
	return asFrontEnd(&cobra.Command{
		Use:     "mcp",
		GroupID: groupFrontEnds,
		Short:   "Offer a model confined shell and file tools, as an MCP server",
		Long: `Offer Bash, Read, Write, Edit, Glob, Grep and Permissions on standard input and
output. All of them work inside the sandbox, and none can widen its policy.
The client's own tools are not confined, so switch those off.`,
		Example: `  claude mcp add usher -- usher mcp`,
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, sb *sandbox.Sandbox, in *os.File, _ []string) error {
		return mcp.Serve(ctx, sb, in, os.Stdout)
	})
}
