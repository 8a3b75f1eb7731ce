package cli

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/usher/usher/internal/cli/verify"
)

func init() { register("verify", verifyCommand) }

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Try each rule for real, through every front end",
		Long: `Start each front end with this workspace's policy, try its rules with harmless
probes, and print what was declared against what was observed. It changes none
of your files, sends nothing off this machine, and leaves nothing behind.
The exit status is 1 on any difference.`,
		Example: `  usher verify
  usher verify --add-dir ../docs --hide '**/.env' --json`,
		GroupID: groupPolicy,
		Args:    cobra.NoArgs,
	}
	flags := addPolicyFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := untilStopped(cmd.Context())
		defer stop()
		self, err := os.Executable()
		if err != nil {
			return err
		}
		report, err := verify.Run(ctx, verify.Request{Options: *flags, Flags: givenFlags(cmd), Program: self})
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		style := func(c colour) func(string) string { return func(text string) string { return paint(out, c, text) } }
		if *asJSON {
			err = printJSON(out, report)
		} else {
			err = report.WriteText(out, verify.Styles{Heading: style(bold), Good: style(green), Bad: style(red)})
		}
		if err == nil && !report.OK {
			return exitStatus(statusFailed)
		}
		return err
	}
	return cmd
}

// givenFlags returns the policy flags on the command line, for the front ends.
func givenFlags(cmd *cobra.Command) (args []string) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if f.Name != "json" && f.Name != "workspace" && f.Name != "name" {
				args = append(args, "--"+f.Name+"="+value)
			}
		}
	})
	return args
}
