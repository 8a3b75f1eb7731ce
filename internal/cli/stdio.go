package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
)

// lastWords is how long a front end that was told to stop may take to say so.
const lastWords = 5 * time.Second

// asFrontEnd gives a command the policy flags, and makes it serve standard input
// and output from a sandbox. Its arguments, if any, are the confined program.
func asFrontEnd(cmd *cobra.Command, serve func(context.Context, *sandbox.Sandbox, *os.File, []string) error) *cobra.Command {
	flags := addPolicyFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, argv []string) error {
		ctx, stop := untilStopped(cmd.Context())
		defer stop()
		// A client that goes away is then an error in writing, and we clean up.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		in, err := rpc.Snapshot(os.Stdin)
		if err != nil {
			return err
		}
		sb, done, err := openSandbox(cmd, flags, cmd.Name(), argv)
		if err != nil {
			return err
		}
		defer done()
		served := make(chan error, 1)
		go func() { served <- serve(ctx, sb, in, argv) }()
		select {
		case err := <-served:
			return err
		case <-ctx.Done():
		}
		select {
		case err := <-served:
			return err
		case <-time.After(lastWords):
			return errors.New("stopped with output that nobody read")
		}
	}
	return cmd
}
