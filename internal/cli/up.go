package cli

import (
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/cli/up"
	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("up", upCommand) }

func upCommand() *cobra.Command {
	var config up.Config
	cmd := &cobra.Command{
		Use:     "up",
		GroupID: groupSeats,
		Short:   "Start a hub, a daemon and a first pod, in one command",
		Long: `Start a hub and this machine's daemon, with a first pod and a confined seat for
each installed agent CLI (else the stub). It prints a link that signs you in to
the console. Running it again resumes where it stopped.

Seats use the model keys in this command's environment, such as
ANTHROPIC_API_KEY. The keys stay outside their jails.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			config.Env, config.HubLog, config.SeatLog = os.Environ(), hubLog(cmd, slog.LevelWarn), seatLog(cmd)
			if config.Dirs, err = dirs.Find(config.Env); err != nil {
				return err
			}
			ctx, stop := untilStopped(cmd.Context())
			defer stop()
			return up.Run(ctx, config, func(r up.Ready) {
				out, seats := cmd.OutOrStdout(), "no seats"
				if len(r.Seats) > 0 {
					seats = "@" + strings.Join(r.Seats, ", @")
				}
				fmt.Fprintf(out, "Open the console with this link, which works once:\n\n  %s\n\nHub      %s\nMachine  %s\nPod      %s, with %s\n\nCtrl-C stops them, and `usher up` resumes.\n",
					paint(out, bold, r.Link), r.URL, printable.Quote(r.Machine), printable.Quote(r.Pod), seats)
			})
		},
	}
	cmd.Flags().StringVar(&config.Listen, "listen", "", "the hub's `address` (default: the last run's, else "+hub.DefaultListen+")")
	return cmd
}
