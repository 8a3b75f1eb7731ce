package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat/login"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("login", loginCommand) }

func loginCommand() *cobra.Command {
	var instance, email string
	var password bool
	cmd := &cobra.Command{
		Use:     "login",
		GroupID: groupSeats,
		Short:   "Sign in to a Commonly instance or a hub",
		Long: `Sign in to a Commonly instance or a hub, in the browser if the server offers
that, and else with a password. Without a terminal, the password is read from
standard input.`,
		Example: `  usher login --instance https://hub.example.com
  usher login --instance https://hub.example.com --email owner@example.com < password.txt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			site, err := seatSite()
			if err != nil {
				return err
			}
			address, err := login.Address(site.Dirs, site.Env, instance)
			if err != nil {
				return err
			}
			client, err := commonly.New(address, "")
			if err != nil {
				return err
			}
			if strings.HasPrefix(client.URL(), "http:") && !login.Loopback(address) {
				cmd.PrintErrln("usher: warning: this address is not https, so passwords and tokens travel unencrypted")
			}
			session, err := signIn(cmd, client, email, password || email != "")
			if err != nil {
				return err
			}
			if err := login.Save(site.Dirs, session); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Logged in to %s as %s.\n", session.URL, printable.Quote(session.Username))
			return err
		},
	}
	addInstanceFlag(cmd, &instance)
	cmd.Flags().StringVar(&email, "email", "", "sign in with this `address` and a password")
	cmd.Flags().BoolVar(&password, "password", false, "ask for a password even if the server offers a browser login")
	return cmd
}

func addInstanceFlag(cmd *cobra.Command, instance *string) {
	cmd.Flags().StringVar(instance, "instance", "", "the server's `URL` (default: COMMONLY_API_URL, else the last login's)")
}

func signIn(cmd *cobra.Command, client *commonly.Client, email string, withPassword bool) (login.Login, error) {
	if !withPassword {
		session, err := login.InBrowser(cmd.Context(), client, func(page, code string) {
			cmd.PrintErrf("Open %s and enter the code %s\n", printable.Quote(page), printable.Quote(code))
		})
		if !errors.Is(err, login.ErrNoBrowserLogin) {
			return session, err
		}
	}
	input := bufio.NewReader(io.LimitReader(cmd.InOrStdin(), 4096))
	credentials := commonly.Credentials{Email: email}
	var err error
	if email == "" {
		if credentials.Email, err = askLine(cmd, input, "Email", false); err != nil {
			return login.Login{}, err
		}
	}
	if credentials.Password, err = askLine(cmd, input, "Password", true); err != nil {
		return login.Login{}, err
	}
	return login.WithPassword(cmd.Context(), client, credentials)
}
