package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/sys/dirs"
)

func init() { register("hub", hubCommand) }

func hubCommand() *cobra.Command {
	var config hub.Config
	var verbose bool
	cmd := &cobra.Command{
		Use:     "hub",
		GroupID: groupSeats,
		Short:   "Serve pods, seats and a web console",
		Long: `Serve pods, seats and a web console, with the routes of a Commonly instance.

The first start prints a one-time link that makes the admin. Others come by
invite. Logs go to stderr, as JSON unless that is a terminal.`,
		Example: `  usher hub
  usher hub --listen :443 --tls-cert hub.crt --tls-key hub.key --url https://hub.example.com
  usher hub --db postgres://usher@db.example.com/usher`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.DB, err = hubDatabase(cmd); err != nil {
				return err
			}
			level := slog.LevelInfo
			if verbose {
				level = slog.LevelDebug
			}
			config.Log = hubLog(cmd, level)
			return serveHub(cmd, config)
		},
	}
	cmd.PersistentFlags().String("db", "", "a SQLite `file`, or a postgres:// URL (default $USHER_HUB_DB, else hub/hub.db in usher's state)")
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", hub.DefaultListen, "the `address` to listen on")
	flags.StringVar(&config.URL, "url", "", "the `address` at which users reach the hub, for links")
	flags.BoolVar(&config.OpenRegistration, "open-registration", false, "let anyone who can reach the hub make an account")
	flags.StringVar(&config.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this PEM `file`")
	flags.StringVar(&config.TLSKey, "tls-key", "", "the PEM `file` with that certificate's key")
	flags.BoolVarP(&verbose, "verbose", "v", false, "log every request")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.AddCommand(hubBackupCommand(), hubRestoreCommand(), hubLinkCommand(), hubLockOutCommand())
	return cmd
}

func serveHub(cmd *cobra.Command, config hub.Config) (err error) {
	ctx, stop := untilStopped(cmd.Context())
	defer stop()
	server, err := hub.Open(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	setup, err := server.NewSetup(ctx)
	if errors.Is(err, hub.ErrDiskFull) { // reads still work
		setup = ""
		config.Log.Warn("could not store a link that makes the admin; run `usher hub link` when there is room", "error", err)
	} else if err != nil {
		return err
	}
	text := "The hub is listening at " + server.LocalURL() + "\n"
	if setup != "" {
		text += "Make the admin account with this link, which works once:\n\n  " + server.PublicURL() + hub.SetupPath + setup + "\n\n"
	}
	fmt.Fprint(cmd.OutOrStdout(), text)
	return server.Serve(ctx)
}

func hubDatabase(cmd *cobra.Command) (string, error) {
	if db := cmp.Or(cmd.Flag("db").Value.String(), os.Getenv("USHER_HUB_DB")); db != "" {
		return db, nil
	}
	d, err := dirs.Current()
	return hub.DefaultDB(d), err
}

func hubLog(cmd *cobra.Command, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if isTerminal(cmd.ErrOrStderr()) {
		return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
	}
	return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
}

// onHubDatabase makes a command that works on the database and prints one line.
func onHubDatabase(run func(cmd *cobra.Command, db string, args []string) (string, error)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		db, err := hubDatabase(cmd)
		if err != nil {
			return err
		}
		result, err := run(cmd, db, args)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), result)
		}
		return err
	}
}

func hubBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the hub's data to a new SQLite file, while it runs",
		Args:  cobra.ExactArgs(1),
		RunE: onHubDatabase(func(cmd *cobra.Command, db string, args []string) (string, error) {
			return "Wrote " + args[0], hub.Backup(cmd.Context(), db, args[0])
		}),
	}
}

func hubRestoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "restore FILE",
		Short:   "Fill an empty database from a backup",
		Example: `  usher hub restore hub-backup.db --db postgres://usher@db.example.com/usher`,
		Args:    cobra.ExactArgs(1),
		RunE: onHubDatabase(func(cmd *cobra.Command, db string, args []string) (string, error) {
			return "Restored " + args[0], hub.Restore(cmd.Context(), args[0], db)
		}),
	}
}

func hubLinkCommand() *cobra.Command {
	var url string
	cmd := &cobra.Command{
		Use:   "link [USER]",
		Short: "Print a one-time link that signs a user in (default: the first admin)",
		Args:  cobra.MaximumNArgs(1),
		RunE: onHubDatabase(func(cmd *cobra.Command, db string, args []string) (string, error) {
			origin, err := hub.Origin(url)
			if err != nil {
				return "", usageError{err}
			}
			path, err := hub.Link(cmd.Context(), db, cmp.Or(args...))
			return origin + path, err
		}),
	}
	cmd.Flags().StringVar(&url, "url", "http://"+hub.DefaultListen, "the `address` at which the user reaches the hub")
	return cmd
}

func hubLockOutCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "lock-out USER",
		Short: "Revoke a user's password, logins, machines, agents' tokens and grants",
		Args:  cobra.ExactArgs(1),
		RunE: onHubDatabase(func(cmd *cobra.Command, db string, args []string) (string, error) {
			return fmt.Sprintf("Locked out %s; `usher hub link %[1]s` lets them back in", args[0]), hub.LockOut(cmd.Context(), db, args[0])
		}),
	}
}
