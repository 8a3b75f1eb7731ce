package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
)

func init() { register("ps", psCommand) }

func psCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ps", Short: "List running sandboxes", GroupID: groupRun, Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		d, err := dirs.Current()
		if err != nil {
			return err
		}
		running, err := sandbox.List(d)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), running)
		case len(running) == 0:
			fmt.Fprintln(cmd.ErrOrStderr(), "No sandbox is running.")
			return nil
		}
		rows := [][]string{{"NAME", "PID", "HOST", "BACKEND", "UP", "WORKSPACE", "COMMAND"}}
		for _, s := range running {
			if s.Problem != "" {
				rows = append(rows, []string{s.Name, "-", "-", "-", "-", "-", "(" + s.Problem + ")"})
				continue
			}
			command := []rune(strings.Join(s.Command, " "))
			if len(command) > 50 {
				command = append(command[:49], '…')
			}
			up := time.Since(s.Started).Round(time.Second).String()
			rows = append(rows, []string{s.Name, strconv.Itoa(s.PID), s.FrontEnd, s.Backend, up, d.Short(s.Workspace), string(command)})
		}
		return printTable(cmd.OutOrStdout(), rows)
	}
	return cmd
}

func completeSandboxes(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	d, err := dirs.Current()
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	running, _ := sandbox.List(d) // a completion has nowhere to report an error
	var names []cobra.Completion
	for _, s := range running {
		names = append(names, s.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
