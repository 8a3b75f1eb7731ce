package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("why", whyCommand) }

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why read|write PATH | why net HOST[:PORT] | why env NAME",
		Short: "Say whether one access is allowed, by which rule, and how to change that",
		Long: `Say whether one access is allowed, by which rule, and how to change that. The
exit status is 0 if it is allowed and 1 if not. A relative path starts at the
workspace, and a host with no port means port 443.

It asks the sandboxes that run in this workspace, or the one that --name names.
With none running, or with a policy flag, it answers for a new launch.`,
		Example: `  usher why write ../docs
  usher why net example.com
  usher why env AWS_PROFILE`,
		GroupID:   groupPolicy,
		Args:      cobra.ExactArgs(2),
		ValidArgs: []cobra.Completion{"read", "write", "net", "env"},
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	forSeat := addSeatFlag(cmd, "ask about the seat `NAME`")
	flags := addPolicyFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts, err := forSeat(*flags)
		if err != nil {
			return err
		}
		if !slices.Contains(cmd.ValidArgs, args[0]) {
			return usagef("%q is not an access; write read, write, net or env", args[0])
		}
		why := sandbox.WhyRunning
		if describesLaunch(cmd) {
			why = sandbox.Why
		}
		verdict, err := why(opts, sandbox.Question{Access: args[0], Target: args[1]})
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		word, status := paint(out, green, "allowed"), exitStatus(0)
		if !verdict.Allowed {
			word, status = paint(out, red, "denied"), statusFailed
		}
		lines := []string{word + ": " + printable.Quote(verdict.Reason), printable.Quote(verdict.Hint)}
		if verdict.Sandbox != "" {
			lines = append(lines, "This is the answer of the running sandbox "+verdict.Sandbox+".")
		}
		for _, note := range verdict.Notes {
			lines = append(lines, printable.Quote(note))
		}
		if *asJSON {
			err = printJSON(out, verdict)
		} else {
			_, err = fmt.Fprintln(out, strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n"))
		}
		if err != nil {
			return err
		}
		return status
	}
	return cmd
}
