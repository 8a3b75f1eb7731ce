package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/frontend/serve"
	"github.com/usher/usher/internal/sandbox"
)

func init() { register("serve", serveCommand) }

func serveCommand() *cobra.Command {
	return asFrontEnd(&cobra.Command{
		Use:     "serve",
		GroupID: groupFrontEnds,
		Short:   "Serve a desktop or editor client: JSON-RPC on standard input and output",
		Long: `Run commands, read and write files, and change the policy for a client program.
It speaks JSON-RPC 2.0, one message per line. The client acts for the user and
can add directories and hosts, so never hand this stream to a model.`,
		Example: `  echo '{"jsonrpc":"2.0","id":1,"method":"command/run","params":{"argv":["ls"]}}' | usher serve`,
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, sb *sandbox.Sandbox, in *os.File, _ []string) error {
		return serve.Serve(ctx, sb, in, os.Stdout)
	})
}
