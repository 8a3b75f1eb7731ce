package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/checkpoint"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("checkpoints", checkpointsCommand) }

func checkpointsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "checkpoints",
		Short: "List the recorded states of this workspace",
		Long: `List this workspace's checkpoints, oldest first, and what they leave out. One is
taken when an agent starts, before each reply of its model, and when it ends,
unless nothing has changed.`,
		GroupID: groupRun,
		Args:    cobra.NoArgs,
	}
	open := addHistoryFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		history, err := open()
		if err != nil {
			return err
		}
		list, err := history.List()
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), list)
		case len(list.Checkpoints) == 0:
			cmd.PrintErr(list)
			return nil
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), list)
		return err
	}
	return cmd
}

// addHistoryFlags returns what opens the history that the flags name.
func addHistoryFlags(cmd *cobra.Command) func() (*sandbox.History, error) {
	var opts sandbox.Options
	addWorkspaceFlag(cmd, &opts.Workspace)
	forSeat := addSeatFlag(cmd, "for the seat `NAME`")
	return func() (*sandbox.History, error) {
		opts, err := forSeat(opts)
		if err != nil {
			return nil, err
		}
		history, err := sandbox.OpenHistory(opts)
		if err == nil && opts.Workspace == "" && !isCurrentDir(history.Workspace()) {
			cmd.PrintErrf("usher: the workspace is %s\n", printable.Quote(history.Workspace()))
		}
		return history, err
	}
}

func isCurrentDir(path string) bool {
	here, _ := os.Stat(".")
	there, _ := os.Stat(path)
	return os.SameFile(here, there)
}

// checkpointQuery reads [ID] [-- PATH...].
func checkpointQuery(cmd *cobra.Command, args []string) (q checkpoint.Query, _ error) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		if args, q.Paths = args[:dash], args[dash:]; len(q.Paths) == 0 {
			return q, usagef("no path follows --; name some, or leave it out to mean all")
		}
	}
	if len(args) > 1 || len(args) == 1 && args[0] == "" {
		return q, usagef("name one checkpoint at most, and put paths after --, as in: %s 3 -- src", cmd.CommandPath())
	}
	q.From = strings.Join(args, "")
	return q, nil
}

// styleFor returns how to show text that a sandbox wrote to a person.
func styleFor(w io.Writer) checkpoint.Style {
	if paint(w, bold, "") != "" {
		return checkpoint.Coloured
	}
	return checkpoint.Readable
}

// showProgress returns what draws a bar for a workspace's first checkpoint, on a terminal.
func showProgress(w io.Writer) func(done, total int64) {
	if !isTerminal(w) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return func(done, total int64) {
		const width, erase = 24, "\r\x1b[K"
		if done >= total {
			fmt.Fprint(w, erase)
			return
		}
		bar := strings.Repeat("#", int(done*width/total))
		fmt.Fprintf(w, "%susher: first checkpoint [%-*s] %d of %d files", erase, width, bar, done, total)
	}
}

// printRecorded says on a terminal what a sandbox that has closed changed.
func printRecorded(w io.Writer, sb *sandbox.Sandbox) {
	recorded, ok := sb.Recorded()
	if !ok || recorded.Changes.Empty() || !isTerminal(w) {
		return
	}
	var where, leftOut string
	if !isCurrentDir(sb.Workspace()) {
		where = " -C " + policy.Quote(sb.Workspace())
	}
	if len(recorded.LeftOut) > 0 {
		leftOut = "; usher checkpoints names what is left out"
	}
	printLines(w, fmt.Sprintf("%s; see usher diff%s, or take it back with usher undo%s%s", recorded.Changes, where, where, leftOut))
}
