package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

func init() {
	register("requests", requestsCommand)
	register("approve", approveCommand)
	register("deny", denyCommand)
}

func requestsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "requests",
		Short: "List what sandboxes have asked for",
		Long: `List what waits for your answer in this workspace: refused hosts and writes,
what an agent has asked for, and held changes to protected files.`,
		Example: `  usher requests
  usher approve 7`,
		GroupID: groupPolicy,
		Args:    cobra.NoArgs,
	}
	var opts sandbox.Options
	addWorkspaceFlag(cmd, &opts.Workspace)
	all := cmd.Flags().Bool("all", false, "for every workspace and seat")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		found, notes, err := sandbox.ListRequests(opts, *all)
		if err != nil {
			return err
		}
		for _, note := range notes {
			printLines(cmd.ErrOrStderr(), printable.Quote(note))
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				Version  int               `json:"version"`
				Requests []sandbox.Request `json:"requests"`
			}{1, found})
		}
		if len(found) == 0 && *all {
			cmd.PrintErrln("No request is waiting.")
			return nil
		} else if len(found) == 0 {
			cmd.PrintErrln("No request is waiting in this workspace; --all looks everywhere.")
			return nil
		}
		rows := [][]string{{"ID", "KIND", "TARGET", "SANDBOX", "REASON"}}
		for _, r := range found {
			why := r.Why()
			if r.Count > 1 {
				why += fmt.Sprintf(" (%d times)", r.Count)
			}
			rows = append(rows, []string{r.ID, string(r.Kind), r.Target, cmp.Or(r.Seat, r.Sandbox), strings.TrimSpace(why)})
		}
		return printTable(cmd.OutOrStdout(), rows)
	}
	return cmd
}

func approveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve ID",
		Short: "Grant a request",
		Long: `Grant a request to the sandbox that made it. It is in force before the command
returns. For a held file, show the change, ask, and apply exactly that.`,
		GroupID:           groupPolicy,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeRequests,
	}
	save := cmd.Flags().Bool("save", false, "also save it for the workspace or seat")
	yes := cmd.Flags().BoolP("yes", "y", false, "apply a held file without asking")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, err := dirs.Current()
		if err != nil {
			return err
		}
		r, review, err := sandbox.ReviewRequest(d, args[0])
		if err != nil {
			return err
		}
		if r.Kind == request.Held {
			shown := cmd.OutOrStdout()
			if *asJSON {
				shown = cmd.ErrOrStderr()
			}
			fmt.Fprintln(shown, review.Printable())
			if !*yes && !isTerminal(cmd.InOrStdin()) {
				return errors.New("nothing was changed; with no terminal to ask at, pass --yes to apply this change")
			} else if !*yes && !confirm(cmd, "Apply this change to "+printable.Quote(r.Target)+"?") {
				return errors.New("nothing was changed; the request still waits")
			}
		}
		outcome, err := sandbox.AnswerRequest(cmd.Context(), d, sandbox.RequestAnswer{ID: r.ID, Approve: true, Save: *save, Digest: review.Digest})
		return printOutcome(cmd, outcome, err, *asJSON)
	}
	return cmd
}

func denyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deny ID",
		Short: "Turn a request down",
		Long: `Turn a request down. Later refusals of the same in that sandbox file no new one.
A held change is discarded.`,
		GroupID:           groupPolicy,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeRequests,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, err := dirs.Current()
		if err != nil {
			return err
		}
		outcome, err := sandbox.AnswerRequest(cmd.Context(), d, sandbox.RequestAnswer{ID: args[0]})
		return printOutcome(cmd, outcome, err, *asJSON)
	}
	return cmd
}

func completeRequests(_ *cobra.Command, args []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		found, _, _ := sandbox.ListRequests(sandbox.Options{}, true)
		for _, r := range found {
			ids = append(ids, cobra.CompletionWithDesc(r.ID, r.Title()))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
