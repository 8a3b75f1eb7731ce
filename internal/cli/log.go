package cli

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
)

func init() { register("log", logCommand) }

func logCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "log [NAME]",
		Short:             "Show launches, grants and network decisions",
		Long:              "Show launches, grants, network decisions and alerts, of one sandbox or of all.\nA decision that repeats under one policy is recorded once.",
		GroupID:           groupPolicy,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSandboxes,
	}
	asJSON := cmd.Flags().Bool("json", false, "print a JSON object per line")
	last := cmd.Flags().UintP("lines", "n", 200, "show the last `N` events; 0 for all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, err := dirs.Current()
		if err != nil {
			return err
		}
		name := append(args, "")[0]
		events, err := sandbox.ReadLog(d, name)
		if err != nil {
			return err
		}
		if len(events) == 0 && name != "" {
			return fmt.Errorf("the log has no sandbox named %q; usher log shows all", name)
		}
		if count := uint(len(events)); *last > 0 && *last < count {
			events = events[count-*last:]
		}
		var rows [][]string
		for _, e := range events {
			if !*asJSON {
				rows = append(rows, []string{e.Time.Local().Format(time.DateTime), e.Sandbox, string(e.Kind), e.Text()})
			} else if err := json.NewEncoder(cmd.OutOrStdout()).Encode(e); err != nil {
				return err
			}
		}
		return printTable(cmd.OutOrStdout(), rows)
	}
	return cmd
}
