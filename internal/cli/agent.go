package cli

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("agent", agentCommand) }

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "agent",
		GroupID: groupSeats,
		Short:   "Attach, run and detach seats by hand",
		Example: `  usher agent attach claude --pod Demo --name reviewer
  usher agent run reviewer`,
	}
	cmd.AddCommand(attachCommand(), agentRunCommand(), detachCommand(), agentListCommand())
	return cmd
}

func seatSite() (seat.Site, error) {
	d, err := dirs.Current()
	return seat.Site{Dirs: d, Env: os.Environ()}, err
}

// onSite adapts a command that works on this machine's seats.
func onSite(run func(cmd *cobra.Command, site seat.Site, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		site, err := seatSite()
		if err != nil {
			return err
		}
		return run(cmd, site, args)
	}
}

// oneArgument says what is missing, where cobra would only count.
func oneArgument(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usagef("give one argument, %s", what)
		}
		return nil
	}
}

func oneSeat(cmd *cobra.Command, args []string) error {
	return oneArgument("the seat's name")(cmd, args)
}

func seatLog(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}

func checkInterval(interval time.Duration) error {
	if interval < 10*time.Millisecond {
		return usagef("--interval must be at least 10ms")
	}
	return nil
}

func attachCommand() *cobra.Command {
	var a seat.Attachment
	cmd := &cobra.Command{
		Use:   "attach ADAPTER --pod POD --name NAME",
		Short: "Install an agent in a pod and save its seat",
		Long: `Install an agent in a pod and save its seat. ADAPTER is one of ` + strings.Join(agent.Names(), ", ") + `.

Without --env the seat is jailed: in a public pod with no shell, write or web
tool, and in a private one with all its tools. A seat whose environment declares
no sandbox is refused in a public pod.`,
		Args:      oneArgument("an adapter: " + strings.Join(agent.Names(), ", ")),
		ValidArgs: agent.Names(),
		RunE: onSite(func(cmd *cobra.Command, site seat.Site, args []string) error {
			a.Adapter = args[0]
			s, notes, err := site.Attach(cmd.Context(), a)
			if err != nil {
				return err
			}
			if daemon.Assigns(site.Dirs, s.Key) {
				notes = append(notes, "the server assigns this seat to the daemon, which replaces its environment if the server declares one")
			}
			for _, note := range notes {
				cmd.PrintErrln("usher: note:", printable.Quote(note))
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Attached %s. Start it with: usher agent run %[1]s\n", s.Key)
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&a.Pod, "pod", "", "the `pod`'s id or name")
	flags.StringVar(&a.Name, "name", "", "the `name` that people mention")
	flags.StringVar(&a.Display, "display", "", "the `name` that the pod shows")
	flags.StringVar(&a.EnvironmentFile, "env", "", "the seat's environment, a JSON or YAML `file`")
	addInstanceFlag(cmd, &a.Instance)
	cobra.CheckErr(cmd.MarkFlagRequired("pod"))
	cobra.CheckErr(cmd.MarkFlagRequired("name"))
	return cmd
}

func agentRunCommand() *cobra.Command {
	var adapter string
	var interval time.Duration
	cmd := &cobra.Command{
		Use:   "run NAME",
		Short: "Answer a seat's events until stopped",
		Long: `Answer a seat's events until stopped.

A seat that has no record on this machine gets one from COMMONLY_AGENT_TOKEN and
COMMONLY_API_URL, and is jailed as one attached without an environment.`,
		Args: oneSeat,
		RunE: onSite(func(cmd *cobra.Command, site seat.Site, args []string) error {
			if err := checkInterval(interval); err != nil {
				return err
			}
			ctx, stop := untilStopped(cmd.Context())
			defer stop()
			s, err := site.FindOrBootstrap(ctx, args[0], adapter)
			if err != nil {
				return err
			}
			log, flush := seat.QueueLog(seatLog(cmd))
			defer flush()
			return site.Run(ctx, s, seat.RunOptions{Log: log, Interval: interval})
		}),
	}
	cmd.Flags().StringVar(&adapter, "adapter", "", "the `adapter` of a seat made from a token (default: the server's, else the first installed)")
	cmd.Flags().DurationVar(&interval, "interval", seat.DefaultInterval, "time between polls, if the server does not hold them")
	return cmd
}

func detachCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "detach NAME",
		Short: "Uninstall a seat from its pod and forget it; its workspace stays",
		Args:  oneSeat,
		RunE: onSite(func(cmd *cobra.Command, site seat.Site, args []string) error {
			done, err := site.Detach(cmd.Context(), args[0], force)
			if err != nil {
				return err
			}
			if !done.Uninstalled {
				cmd.PrintErrln("usher: note: nothing was uninstalled on the server, so the seat's token may still work")
			}
			if daemon.Assigns(site.Dirs, done.Key) {
				cmd.PrintErrln("usher: note: the daemon sets this seat up again for as long as the server assigns it to this machine")
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Detached %s.\n", printable.Quote(done.Key))
			return err
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "forget it on this machine without asking the server")
	return cmd
}

func agentListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the seats that have a record on this machine",
		Args:  cobra.NoArgs,
		RunE: onSite(func(cmd *cobra.Command, site seat.Site, _ []string) error {
			seats, err := site.List()
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(cmd.OutOrStdout(), seats)
			case len(seats) == 0:
				cmd.PrintErrln("No seats. Add one with `usher agent attach`.")
				return nil
			}
			rows := [][]string{{"SEAT", "ADAPTER", "STATE", "SANDBOX", "INSTANCE", "POD"}}
			for _, s := range seats {
				rows = append(rows, []string{s.Key, s.Adapter, s.State, s.Sandbox, s.InstanceURL, s.PodID})
				if s.Error != "" {
					cmd.PrintErrln("usher:", printable.Quote(s.Error))
				}
			}
			return printTable(cmd.OutOrStdout(), rows)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
