package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
)

// The four grant commands differ only in these.
type grantVerb struct {
	name, args, short string
	kind              policy.Kind
	remove            bool
}

func init() {
	for _, verb := range []grantVerb{
		{"add-dir", "[DIR...]", "Make directories writable, at once and from now on", policy.Write, false},
		{"remove-dir", "DIR...", "Take directories back", policy.Write, true},
		{"allow-host", "[HOST[:PORT]...]", "Allow connections to hosts, at once and from now on", policy.Host, false},
		{"remove-host", "HOST[:PORT]...", "Take hosts back", policy.Host, true},
	} {
		register(verb.name, verb.command)
	}
}

func (v grantVerb) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   v.name + " " + v.args,
		Short: v.short,
		Long: v.short + `. The change is saved for this workspace
and is in force in its running sandboxes before the command returns.`,
		GroupID: groupPolicy,
	}
	if v.remove {
		cmd.Args = cobra.MinimumNArgs(1)
	} else {
		cmd.Long += "\nWith no argument, it lists what is granted."
	}
	var opts sandbox.Options
	change := sandbox.Change{Kind: v.kind, Remove: v.remove}
	addWorkspaceFlag(cmd, &opts.Workspace)
	cmd.Flags().BoolVar(&change.User, "user", false, "for every workspace")
	cmd.Flags().BoolVar(&change.NoSave, "no-save", false, "for running sandboxes only")
	forSeat := addSeatFlag(cmd, "for the seat `NAME`")
	cmd.MarkFlagsMutuallyExclusive("user", "seat")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts, err := forSeat(opts)
		if err != nil {
			return err
		}
		if len(args) == 0 {
			return v.list(cmd, opts, *asJSON)
		}
		change.Targets = args
		outcome, err := sandbox.Apply(cmd.Context(), opts, change)
		if reply := outcome.String(); reply != "" && *asJSON {
			return cmp.Or(printJSON(cmd.OutOrStdout(), outcome), err)
		} else if reply != "" {
			fmt.Fprintln(cmd.OutOrStdout(), reply)
		}
		return err
	}
	return cmd
}

func (v grantVerb) list(cmd *cobra.Command, opts sandbox.Options, asJSON bool) error {
	report, err := sandbox.ExplainRunning(opts)
	if err != nil {
		return err
	}
	grants := report.Grants(v.kind)
	if asJSON {
		return printJSON(cmd.OutOrStdout(), grants)
	}
	if !report.Confined {
		fmt.Fprintln(cmd.ErrOrStderr(), "Nothing is confined.")
	} else if len(grants) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "Nothing is granted.")
	}
	var rows [][]string
	for _, r := range grants {
		rows = append(rows, []string{r.Target, r.Source})
	}
	return printTable(cmd.OutOrStdout(), rows)
}
