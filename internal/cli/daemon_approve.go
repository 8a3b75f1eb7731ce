package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/daemon"
	"github.com/usher/usher/internal/seat"
)

func daemonApproveCommand() *cobra.Command {
	var yes bool
	var digest string
	cmd := &cobra.Command{
		Use:   "approve SEAT",
		Short: "Review a declaration that the guard refused, and admit exactly that one",
		Long: `Review a declaration that the guard refused, and admit exactly that one. If the
server changes it, or a link in one of its paths changes, it is refused again.`,
		Args: oneSeat,
		RunE: onSite(func(cmd *cobra.Command, site seat.Site, args []string) error {
			review, err := daemon.Fetch(cmd.Context(), site, args[0])
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if len(review.Refusals) == 0 {
				_, err := fmt.Fprintf(out, "Nothing of %s waits for approval.\n", review.Key)
				return err
			}
			fmt.Fprintf(out, "The guard refused, for %s:\n", review.Key)
			for _, refusal := range review.Refusals {
				fmt.Fprintf(out, "  %s\n", printable(refusal.String()))
			}
			if review.Digest == "" {
				return errors.New("this declaration cannot be approved; correct it on the server")
			}
			fmt.Fprintf(out, "\nIt would run %s with:\n%s\n\n", printable(review.Adapter), strings.Join(review.Changes(), "\n"))
			switch {
			case digest != "" && digest != review.Digest:
				return errors.New("the declaration has changed since that digest was shown; nothing was approved")
			case yes || digest != "":
			case !isTerminal(cmd.InOrStdin()):
				return fmt.Errorf("nothing was approved; to admit what is shown, add --digest %s, or --yes", review.Digest)
			case !confirm(cmd, "Admit it?"):
				return errors.New("nothing was approved")
			}
			if err := site.Approve(review.Key, review.Digest); err != nil {
				return err
			}
			_, err = fmt.Fprintln(out, "Approved. A running daemon takes it up at once.")
			return err
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "admit what the server declares now, without asking")
	cmd.Flags().StringVar(&digest, "digest", "", "admit the declaration only if it still has this `digest`")
	return cmd
}
