package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/frontend/lsp"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
)

func init() { register("lsp", lspCommand) }

func lspCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "lsp",
		GroupID: groupFrontEnds,
		Short:   "Serve an editor as a language server",
		Long: `Report mistakes in settings and seat environment files as they are typed, and
offer the commands usher.run, usher.addDir and usher.explain. Without -C, the
workspace is the editor's root. While the settings are broken, diagnostics go
on and commands fail with the reason.`,
		Args: cobra.NoArgs,
	}
	flags := addPolicyFlags(cmd)
	cmd.Flags().Bool("stdio", true, "accepted for the editors that pass it")
	_ = cmd.Flags().MarkHidden("stdio")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		d, err := dirs.Current()
		if err != nil {
			return err
		}
		ctx, stop := untilStopped(cmd.Context())
		defer stop()
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // as in asFrontEnd
		return lsp.Serve(ctx, lsp.Config{
			Settings: settings.Request{Dirs: d, Env: os.Environ(), Workspace: flags.Workspace, Named: flags.Settings},
			Open: func(workspace string) (*sandbox.Sandbox, func(), error) {
				flags.Workspace = workspace
				return openSandbox(cmd, flags, "lsp", nil)
			},
		}, os.Stdin, os.Stdout)
	}
	return cmd
}
