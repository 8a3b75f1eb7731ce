package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("export-conversation", exportCommand) }

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export-conversation [ID]",
		Short: "Make a conversation from a sandbox resumable outside",
		Long: `Show a conversation that Claude Code, Codex or pi had in this workspace's sandbox,
by default the newest, and make it resumable outside. A sandbox can forge what
it stores, so read it first. Only the messages that are shown are copied: no
memory, file history or permission mode. Nothing outside is replaced.`,
		Example: `  usher export-conversation
  usher export-conversation 4f1c2a --yes`,
		GroupID: groupRun,
		Args:    cobra.MaximumNArgs(1),
	}
	var opts sandbox.Options
	addWorkspaceFlag(cmd, &opts.Workspace)
	cmd.Flags().StringVar(&opts.Agent, "agent", "", "take only a conversation of the agent `NAME`")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		export, err := sandbox.PrepareExport(opts, strings.Join(args, ""))
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		if err := page(out, !*yes, func(w io.Writer) error { return printConversation(w, export) }); err != nil {
			return err
		}
		switch {
		case *yes:
		case !isTerminal(cmd.InOrStdin()):
			return errors.New("nothing was exported; without a terminal, pass --yes to do this")
		case !confirm(cmd, "Outside, the agent will take all of this for its own past. Export it?"):
			return errors.New("nothing was exported")
		}
		if _, err := export.Write(); err != nil {
			return fmt.Errorf("nothing was exported: %w", err)
		}
		if export.ID != export.Conversation.ID {
			fmt.Fprintln(out, "A conversation with that id is outside already, so this one has a new id.")
		}
		fmt.Fprintln(out, "To resume it outside:", strings.Join(export.Conversation.Agent.ResumeCommand(export.ID), " "))
		return nil
	}
	return cmd
}

// printConversation marks each line of a message, so that none can pass for a heading.
func printConversation(out io.Writer, export *agent.Export) error {
	w, c := bufio.NewWriter(out), export.Conversation
	fmt.Fprintf(w, "Conversation %s of %s, last written %s\n", c.ID, c.Agent.Name, c.Modified.Format("2006-01-02 15:04"))
	for _, m := range export.Messages {
		fmt.Fprintf(w, "\n%s:\n", m.Role)
		for line := range strings.Lines(m.Text) {
			fmt.Fprintln(w, "  |", printable.Quote(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")))
		}
	}
	fmt.Fprintln(w)
	return w.Flush()
}

// printResume says how to go on with the agent's conversation. flags are usher's
// own, as they were typed; they may hold a value that no log should keep.
func printResume(w io.Writer, sb *sandbox.Sandbox, flags []string) {
	resume := sb.ResumeCommand()
	if resume == nil {
		return
	}
	if !isTerminal(w) {
		flags = nil
		if !isCurrentDir(sb.Workspace()) {
			flags = []string{"-C", sb.Workspace()}
		}
	}
	words := slices.Concat([]string{"usher", "run"}, flags, []string{"--"}, resume)
	for i, word := range words {
		words[i] = policy.Quote(word)
	}
	printLines(w, "to resume this conversation: "+printable.Quote(strings.Join(words, " ")))
}
