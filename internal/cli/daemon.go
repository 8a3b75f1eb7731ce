package cli

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/seat/login"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("daemon", daemonCommand) }

func daemonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "daemon",
		GroupID: groupSeats,
		Short:   "Run the seats that a server assigns to this machine",
		Example: `  usher daemon register
  usher daemon run
  usher daemon status`,
	}
	cmd.AddCommand(daemonRegisterCommand(), daemonRunCommand(), daemonStatusCommand(), daemonApproveCommand(), daemonInstallCommand())
	return cmd
}

func daemonRegisterCommand() *cobra.Command {
	var instance, name string
	cmd := &cobra.Command{
		Use:   "register",
		Short: "Add this machine to the server that you are logged in to",
		Args:  cobra.NoArgs,
		RunE: onSite(func(cmd *cobra.Command, site seat.Site, _ []string) error {
			user, err := login.Client(site.Dirs, site.Env, instance)
			if err != nil {
				return err
			}
			m, err := daemon.Register(cmd.Context(), site.Dirs, user, name)
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Registered %s at %s. Start it with: usher daemon run\n", printable.Quote(m.Name), m.InstanceURL)
			}
			return err
		}),
	}
	addInstanceFlag(cmd, &instance)
	cmd.Flags().StringVar(&name, "name", "", "the machine's `name` (default: its host name)")
	return cmd
}

func daemonRunCommand() *cobra.Command {
	var once bool
	var interval time.Duration
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Keep this machine's seats running until stopped",
		Args:  cobra.NoArgs,
		RunE: onSite(func(cmd *cobra.Command, site seat.Site, _ []string) error {
			if err := checkInterval(interval); err != nil {
				return err
			}
			ctx, stop := untilStopped(cmd.Context())
			defer stop()
			cfg := daemon.Config{Dirs: site.Dirs, Env: site.Env, Log: seatLog(cmd), Interval: interval}
			if !once {
				return daemon.Run(ctx, cfg)
			}
			status, err := daemon.Once(ctx, cfg)
			if err != nil {
				return err
			}
			total := len(status.Seats)
			troubled := len(slices.DeleteFunc(status.Seats, func(s daemon.SeatStatus) bool { return !s.Troubled() }))
			if troubled > 0 {
				return fmt.Errorf("%d of %d seats were refused or could not be set up; see `usher daemon status`", troubled, total)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Records are up to date; seats: %d.\n", total)
			return err
		}),
	}
	cmd.Flags().BoolVar(&once, "once", false, "bring the records up to date and start nothing; exit 1 if any was refused")
	cmd.Flags().DurationVar(&interval, "interval", daemon.DefaultInterval, "time between heartbeats, and between polls of the assigned seats")
	return cmd
}

func daemonInstallCommand() *cobra.Command {
	var show bool
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Write a systemd user unit or a launchd agent that runs the daemon",
		Args:  cobra.NoArgs,
		RunE: onSite(func(cmd *cobra.Command, site seat.Site, _ []string) error {
			executable, err := os.Executable()
			if err != nil {
				return err
			}
			service, err := daemon.NewService(runtime.GOOS, executable, site.Dirs, site.Env)
			if err != nil {
				return err
			}
			text := service.Content
			if !show {
				if _, err := daemon.LoadMachine(site.Dirs); err != nil {
					cmd.PrintErrln("usher: warning:", err)
				}
				if err := service.Install(); err != nil {
					return err
				}
				text = fmt.Sprintf("Wrote %s. To start it:\n  %s\n", service.Path, strings.Join(service.Next, "\n  "))
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), text)
			return err
		}),
	}
	cmd.Flags().BoolVar(&show, "print", false, "print the file and write nothing")
	return cmd
}
