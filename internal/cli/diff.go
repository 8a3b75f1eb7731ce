package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/sandbox/checkpoint"
)

func init() { register("diff", diffCommand) }

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [ID] [-- PATH...]",
		Short: "Show what has changed since a checkpoint",
		Long: `Show what has changed since a checkpoint, by default the start of the last run.
Untracked and ignored files count too. In a pipe or a file, the output applies
with git apply. A hidden file's content is shown only if you name it.`,
		Example: `  usher diff
  usher diff --stat
  usher diff 3 --to 4 -- src`,
		GroupID: groupRun,
	}
	open := addHistoryFlags(cmd)
	to := cmd.Flags().String("to", "", "compare with checkpoint `ID` (default: the present)")
	stat := cmd.Flags().Bool("stat", false, "list the files, and how much of each changed")
	asJSON := cmd.Flags().Bool("json", false, "print that list as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		q, err := checkpointQuery(cmd, args)
		if err != nil {
			return err
		}
		history, err := open()
		if err != nil {
			return err
		}
		q.To = *to
		diff, err := history.Diff(cmd.Context(), q)
		out := cmd.OutOrStdout()
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(out, diff)
		case !*stat && !isTerminal(out):
			if diff.Summary.Repository || diff.Summary.Empty() {
				cmd.PrintErr(diff.Footer())
			}
			return diff.WritePatch(out, checkpoint.Exact)
		}
		style := styleFor(out)
		return page(out, len(diff.Files) > 0, func(w io.Writer) error {
			if *stat {
				_, err := io.WriteString(w, diff.Stat(style))
				return err
			}
			err := diff.WritePatch(w, style)
			if err == nil {
				_, err = io.WriteString(w, diff.Footer())
			}
			return err
		})
	}
	return cmd
}

// page sends output for a terminal through the user's pager, as git does.
func page(out io.Writer, long bool, write func(io.Writer) error) error {
	command, chosen := os.LookupEnv("PAGER")
	if _, err := exec.LookPath("less"); !chosen && err == nil {
		command = "less"
	}
	if !long || command == "" || !isTerminal(out) {
		return write(out)
	}
	pager := exec.Command("/bin/sh", "-c", command)
	pager.Dir = "/" // a relative entry in PATH must find nothing that a sandbox wrote
	pager.Stdout, pager.Stderr, pager.Env = out, os.Stderr, append(os.Environ(), "LESS="+cmp.Or(os.Getenv("LESS"), "FX")+" -R")
	in, err := pager.StdinPipe()
	if err == nil {
		err = pager.Start()
	}
	if err != nil {
		return fmt.Errorf("start the pager: %w", err)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT) // that key is the pager's now
	if err = write(in); errors.Is(err, syscall.EPIPE) {
		err = nil
	}
	in.Close()
	const notFound = 127
	if _ = pager.Wait(); pager.ProcessState.ExitCode() == notFound {
		return fmt.Errorf("the pager %q was not found; set PAGER to another, or to nothing", command)
	}
	return err
}
