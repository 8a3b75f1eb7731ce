package cli

import (
	"encoding/json"
	"fmt"
	"io"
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
	follow := cmd.Flags().BoolP("follow", "f", false, "go on showing new events")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, err := dirs.Current()
		if err != nil {
			return err
		}
		name, limit := append(args, "")[0], *last
		show := func(events []sandbox.Event) error {
			if count := uint(len(events)); limit > 0 && limit < count {
				events = events[count-limit:]
			}
			limit = 0
			return printLog(cmd.OutOrStdout(), events, *asJSON)
		}
		if *follow {
			ctx, stop := untilStopped(cmd.Context())
			defer stop()
			return sandbox.FollowLog(ctx, d, name, show)
		}
		events, err := sandbox.ReadLog(d, name)
		if err != nil {
			return err
		}
		if len(events) == 0 && name != "" {
			return fmt.Errorf("the log has no sandbox named %q; usher log shows all", name)
		}
		return show(events)
	}
	return cmd
}

func printLog(w io.Writer, events []sandbox.Event, asJSON bool) error {
	var rows [][]string
	for _, e := range events {
		if !asJSON {
			rows = append(rows, []string{e.Time.Local().Format(time.DateTime), e.Sandbox, string(e.Kind), e.Text()})
		} else if err := json.NewEncoder(w).Encode(e); err != nil {
			return err
		}
	}
	return printTable(w, rows)
}
