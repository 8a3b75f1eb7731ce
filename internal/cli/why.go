package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
)

func init() { register("why", whyCommand) }

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why read|write PATH | why net HOST[:PORT]",
		Short: "Say whether one access is allowed, by which rule, and how to change that",
		Long: `Say whether one access is allowed, by which rule, and how to change that. The
exit status is 0 if it is allowed and 1 if not. A relative path starts at the
workspace, and a host with no port means port 443.`,
		Example: `  usher why write ../docs
  usher why net example.com`,
		GroupID:   groupPolicy,
		Args:      cobra.ExactArgs(2),
		ValidArgs: []cobra.Completion{"read", "write", "net"},
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	forSeat := addSeatFlag(cmd, "ask about the seat `NAME`")
	flags := addPolicyFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts, err := forSeat(*flags)
		if err != nil {
			return err
		}
		var verdict policy.Decision
		switch args[0] {
		case "read", "write":
			verdict, err = sandbox.WhyPath(opts, args[0] == "write", args[1])
		case "net":
			verdict, err = sandbox.WhyNet(opts, args[1])
		default:
			err = usagef("%q is not an access; write read, write or net", args[0])
		}
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		word, status := paint(out, green, "allowed"), exitStatus(0)
		if !verdict.Allowed {
			word, status = paint(out, red, "denied"), statusFailed
		}
		if *asJSON {
			err = printJSON(out, verdict)
		} else if _, err = fmt.Fprintf(out, "%s: %s\n", word, printable(verdict.Reason)); verdict.Hint != "" {
			fmt.Fprintln(out, printable(verdict.Hint))
		}
		if err != nil {
			return err
		}
		return status
	}
	return cmd
}
