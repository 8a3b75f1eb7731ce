package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/frontend/shell"
	"github.com/usher/usher/internal/sandbox"
)

func init() { register("shell", shellCommand) }

func shellCommand() *cobra.Command {
	return asFrontEnd(&cobra.Command{
		Use:     "shell",
		GroupID: groupRun,
		Short:   "Work in a confined shell, with /add-dir at the prompt",
		Long: `Start a prompt over one lasting confined shell. /add-dir, /remove-dir,
/allow-host and the other commands that /help lists are usher's own; every
other line goes to the shell. Without a terminal it reads lines from standard
input, and exits 1 if the last one failed.`,
		Example: `  usher shell
  printf '%s\n' '/add-dir ../docs' 'touch ../docs/new.md' | usher shell`,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, sb *sandbox.Sandbox, in *os.File, _ []string) error {
		status, err := shell.Run(ctx, sb, in, os.Stdout, os.Stderr)
		if err == nil && status != 0 {
			return exitStatus(status)
		}
		return err
	})
}
