package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/checkpoint"
)

func init() { register("undo", undoCommand) }

func undoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undo [ID] [-- PATH...]",
		Short: "Put the workspace back as it was at a checkpoint",
		Long: `Restore a checkpoint, by default the start of the last run: files, modes, links,
ignored files and the repository. It first shows what will change and records
the present, so an undo can be undone. Sandboxes that run here are paused
meanwhile. A protected or hidden path is restored only if you name it.`,
		Example: `  usher undo
  usher undo 3 -- src/main.go
  usher undo --yes`,
		GroupID: groupRun,
	}
	open := addHistoryFlags(cmd)
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		q, err := checkpointQuery(cmd, args)
		if err != nil {
			return err
		}
		history, err := open()
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		approve := func(plan *checkpoint.Plan) error {
			text, err := plan.Text(styleFor(out))
			_, unshown := fmt.Fprint(out, text)
			return cmp.Or(err, unshown)
		}
		if !*yes {
			plan, err := history.PlanUndo(cmd.Context(), q)
			if err == nil {
				err = approve(plan)
			}
			switch {
			case err != nil || plan.Empty():
				return err
			case !isTerminal(cmd.InOrStdin()):
				return errors.New("nothing was changed; without a terminal, pass --yes to do this")
			case !confirm(cmd, "Undo?"):
				return errors.New("nothing was changed")
			}
			q, approve = plan.Query(), plan.Covers
		}
		ctx, stop := untilStopped(cmd.Context())
		defer stop()
		result, err := history.UndoIf(ctx, q, approve)
		if err == nil && result.Before != "" {
			command := "usher undo"
			if !isCurrentDir(history.Workspace()) {
				command += " -C " + policy.Quote(history.Workspace())
			}
			fmt.Fprintln(out, result.Text(command))
		}
		return err
	}
	return cmd
}
