package cli

import (
	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/sandbox"
)

func init() { register("explain", explainCommand) }

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [flags] [-- COMMAND...]",
		Short: "Show the policy, with the source of each rule",
		Long: `Show the policy that a launch here would enforce, with the source of each rule.
Given a command, it includes what that command needs.`,
		Example: `  usher explain
  usher explain --json -- claude`,
		GroupID: groupPolicy,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	flags := addPolicyFlags(cmd)
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(cmd *cobra.Command, argv []string) error {
		flags.Command = argv
		report, err := sandbox.Explain(*flags)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), report)
		default:
			return report.WriteText(cmd.OutOrStdout())
		}
	}
	return cmd
}
