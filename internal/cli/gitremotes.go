package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

// trustRemote is usher trust --remote.
func trustRemote(cmd *cobra.Command, workspace, name string, yes, revoke bool) error {
	out := cmd.OutOrStdout()
	review, err := sandbox.ReviewRemote(workspace, name)
	if err != nil {
		return err
	}
	if revoke {
		if err := review.Withdraw(); err != nil {
			return err
		}
		fmt.Fprintf(out, "The remote %s is no longer trusted. This applies from the next launch.\n", printable.Quote(name))
		return nil
	}
	fmt.Fprintf(out, "The remote %s is %s\n", printable.Quote(name), review.URL)
	if review.Recorded == review.URL {
		fmt.Fprintln(out, "You trust this already.")
		return nil
	}
	if review.Recorded != "" {
		fmt.Fprintf(out, "It was %s\n", review.Recorded)
	}
	switch {
	case yes:
	case !isTerminal(cmd.InOrStdin()):
		return errors.New("nothing was trusted, as there is no terminal to ask at; to accept, run it again with --yes")
	case !confirm(cmd, "Let --allow-remote and --allow-push use your login there?"):
		return errors.New("nothing was trusted")
	}
	if err := review.Accept(); err != nil {
		return err
	}
	fmt.Fprintln(out, "Trusted. This applies from the next launch.")
	return nil
}
