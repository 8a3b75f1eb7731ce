package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
)

// The grant commands differ only in these.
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
		{string(policy.Publish), "[[OUTSIDE:]INSIDE...]", "Make a server inside reachable on this machine's loopback", policy.Port, false},
		{string(policy.Forward), "[OUTSIDE[:INSIDE]...]", "Make a server on this machine's loopback reachable inside", policy.Port, false},
	} {
		register(verb.name, verb.command)
	}
}

func (v grantVerb) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   v.name + " " + v.args,
		Short: v.short,
		Long: v.short + `.
The change is saved for this workspace, and is in force in its running sandboxes
before the command returns.`,
		GroupID: groupPolicy,
	}
	var opts sandbox.Options
	var readOnly bool
	change := sandbox.Change{Kind: v.kind, Remove: v.remove}
	flags := cmd.Flags()
	addWorkspaceFlag(cmd, &opts.Workspace)
	flags.BoolVar(&change.NoSave, "no-save", false, "for running sandboxes only")
	forSeat := addSeatFlag(cmd, "for the seat `NAME`")
	asJSON := flags.Bool("json", false, "print JSON")
	if v.kind == policy.Port {
		flags.BoolVar(&change.Remove, "remove", false, "close the ports again")
		flags.StringVar(&change.Sandbox, "name", "", "of the running sandboxes, change only `NAME`")
	} else {
		flags.BoolVar(&change.User, "user", false, "for every workspace")
		cmd.MarkFlagsMutuallyExclusive("user", "seat")
	}
	if v.kind == policy.Write && !v.remove {
		flags.BoolVar(&readOnly, "read-only", false, "make them readable only")
	}
	var inside petitionFlags
	if v.remove {
		cmd.Args = cobra.MinimumNArgs(1)
	} else {
		cmd.Long += " With no argument, it lists what is granted.\n\n" + petitionHelp
		inside.add(cmd)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if readOnly {
			change.Kind = policy.Read
		}
		for _, arg := range args {
			if v.kind == policy.Port {
				arg = v.name + ":" + arg
			}
			change.Targets = append(change.Targets, arg)
		}
		if isInside() {
			return inside.send(cmd, change, *asJSON)
		}
		opts, err := forSeat(opts)
		if err != nil {
			return err
		}
		if len(args) == 0 && !change.Remove {
			return v.list(cmd, opts, change.Kind, *asJSON)
		}
		outcome, err := sandbox.Apply(cmd.Context(), opts, change)
		return printOutcome(cmd, outcome, err, *asJSON)
	}
	return cmd
}

// printOutcome prints whatever a change did, and returns its error.
func printOutcome(cmd *cobra.Command, outcome sandbox.Outcome, err error, asJSON bool) error {
	if reply := outcome.String(); reply != "" && asJSON {
		return cmp.Or(printJSON(cmd.OutOrStdout(), outcome), err)
	} else if reply != "" {
		fmt.Fprintln(cmd.OutOrStdout(), reply)
	}
	return err
}

func (v grantVerb) list(cmd *cobra.Command, opts sandbox.Options, kind policy.Kind, asJSON bool) error {
	report, err := sandbox.ExplainRunning(opts)
	if err != nil {
		return err
	}
	grants := slices.DeleteFunc(report.Grants(kind), func(r policy.Rule) bool {
		return kind == policy.Port && string(r.PortMap().Direction) != v.name
	})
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
		if kind == policy.Port {
			r.Target = r.PortMap().Ports()
		}
		rows = append(rows, []string{r.Target, r.Source})
	}
	return printTable(cmd.OutOrStdout(), rows)
}
