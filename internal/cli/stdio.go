package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/sandbox"
)

// asHost gives a command the policy flags, and makes it serve standard input
// and output from a sandbox. Its arguments, if any, are the confined program.
func asHost(cmd *cobra.Command, serve func(context.Context, *sandbox.Sandbox, []string) error) *cobra.Command {
	flags := addPolicyFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, argv []string) error {
		ctx, stop := untilStopped(cmd.Context())
		defer stop()
		// A client that goes away is then an error in writing, and we clean up.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		sb, done, err := openSandbox(cmd, flags, cmd.Name(), argv)
		if err != nil {
			return err
		}
		defer done()
		return serve(ctx, sb, argv)
	}
	return cmd
}
