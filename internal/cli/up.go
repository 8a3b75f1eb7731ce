package cli

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/cli/up"
	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/sys/dirs"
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

Those seats can read and chat, and have no shell. With --repo you get coding
seats instead, in a private pod: each has a shell, a clone and a branch of its
own, and your checkout stays untouched. The other flags say what more they may
do, and replace those of the last run with that --repo.

Seats use the model keys in this command's environment, such as
ANTHROPIC_API_KEY. The keys stay outside their jails.`,
		Example: `  usher up
  usher up --repo . --allow-push 'usher/*' --allow-registry npm`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := checkCodingFlags(cmd, config.Coding.Repo); err != nil {
				return err
			}
			config.Env, config.HubLog, config.SeatLog = os.Environ(), hubLog(cmd, slog.LevelWarn), seatLog(cmd)
			if config.Dirs, err = dirs.Find(config.Env); err != nil {
				return err
			}
			ctx, stop := untilStopped(cmd.Context())
			defer stop()
			return up.Run(ctx, config, func(r up.Ready) {
				out := cmd.OutOrStdout()
				if r.Recovered {
					fmt.Fprint(out, "\nThis machine, or its login, was revoked. It is registered anew, and its seats have new tokens.\n")
				}
				fmt.Fprintf(out, "Open the console with this link, which works once:\n\n  %s\n\n%s\nCtrl-C stops them, and `usher up` resumes.\n", paint(out, bold, r.Link), r.Text(config.Dirs))
			})
		},
	}
	f, coding := cmd.Flags(), &config.Coding
	f.SortFlags = false
	f.StringVar(&config.Listen, "listen", "", "the hub's `address` (default: the last run's, else "+hub.DefaultListen+")")
	f.StringVar(&coding.Repo, "repo", "", "add coding seats, each with a shell in its own clone of the checkout at `PATH`")
	f.StringArrayVar(&coding.Push, "allow-push", nil, "let each push under its own prefix within `PATTERN`, such as 'usher/*'")
	f.BoolVar(&coding.Fetch, "allow-fetch", false, "let them fetch from the checkout's remote, as --allow-push does too")
	f.StringArrayVar(&coding.Hosts, "allow-host", nil, "let them connect to `HOST[:PORT]`")
	f.StringSliceVar(&coding.Registries, "allow-registry", nil, "let them reach the package hosts of `TOOL`: go, npm, pip or cargo")
	f.StringArrayVar(&coding.Secrets, "secret", nil, "let them use the secret `NAME` from your settings")
	return cmd
}

func checkCodingFlags(cmd *cobra.Command, repo string) error {
	if cmd.Flags().Changed("repo") && repo == "" {
		return usagef("--repo has an empty path; is a variable unset?")
	}
	for _, flag := range []string{"allow-push", "allow-fetch", "allow-host", "allow-registry", "secret"} {
		if cmd.Flags().Changed(flag) && repo == "" {
			return usagef("--%s is for coding seats; add --repo PATH", flag)
		}
	}
	return nil
}
