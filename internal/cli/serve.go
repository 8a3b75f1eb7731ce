package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/frontend/serve"
	"github.com/usher/usher/internal/mcpgateway"
	"github.com/usher/usher/internal/sandbox"
)

func init() { register("serve", serveCommand) }

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve [flags] [-- AGENT [ARG...]]",
		GroupID: groupFrontEnds,
		Short:   "Serve a desktop or editor client: JSON-RPC on standard input and output",
		Long: `Run commands, read and write files, and change the policy for a client program.
It speaks JSON-RPC 2.0, one message per line. The client acts for the user and
can add directories and hosts, so never hand this stream to a model.

Given an agent's command, the sandbox is set up as usher run would set it up, and
initialize returns what the client is to start in it.`,
		Example: `  echo '{"jsonrpc":"2.0","id":1,"method":"command/run","params":{"argv":["ls"]}}' | usher serve`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() == 0 {
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
	}
	return asFrontEnd(cmd, func(ctx context.Context, sb *sandbox.Sandbox, in *os.File, argv []string) error {
		if len(argv) == 0 {
			return serve.Serve(ctx, sb, nil, in, os.Stdout)
		}
		argv, servers, err := mcpgateway.Attach(ctx, sb, argv, func(text string) { printLines(cmd.ErrOrStderr(), text) })
		if err != nil {
			return err
		}
		defer servers.Close()
		return serve.Serve(ctx, sb, argv, in, os.Stdout)
	})
}
