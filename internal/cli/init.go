package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("init", initCommand) }

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Write a settings file for this project",
		GroupID: groupPolicy,
		Long: `Write a short, commented .usher/settings.json. It lists the package registries
that the project's files point to, and hides its .env files. A file that is
there already is left alone.`,
		Args: cobra.NoArgs,
	}
	project := addProjectFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		req, err := project()
		if err != nil {
			return err
		}
		path, err := settings.Init(req.Workspace)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s\nEdit it, then accept its grants with: usher trust\n", printable.Quote(path))
		return err
	}
	return cmd
}
