package cli

import (
	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/mcpgateway"
	"github.com/usher/usher/internal/sandbox"
)

func init() { register("explain", explainCommand) }

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [flags] [-- COMMAND...]",
		Short: "Show the policy, with the source of each rule",
		Long: `Show the policy of the newest sandbox that runs in this workspace, or of the one
that --name names, with the source of each rule. With none running, or given a
policy flag or a command, it shows what a new launch would enforce.`,
		Example: `  usher explain
  usher explain --json -- claude`,
		GroupID: groupPolicy,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	forSeat := addSeatFlag(cmd, "show the policy of the seat `NAME`")
	flags := addPolicyFlags(cmd)
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(cmd *cobra.Command, argv []string) error {
		if len(argv) > 0 {
			flags.Command = argv
		}
		opts, err := forSeat(*flags)
		if err != nil {
			return err
		}
		explain := sandbox.ExplainRunning
		if len(argv) > 0 || describesLaunch(cmd) {
			explain = sandbox.Explain
		}
		report, err := explain(opts)
		if err == nil && opts.Seat == "" { // a seat gets none of the user's servers
			err = mcpgateway.Explain(&report)
		}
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
