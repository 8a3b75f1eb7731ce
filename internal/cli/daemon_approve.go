package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/sys/printable"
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
				_, err := fmt.Fprintf(out, "Nothing of %s waits for approval.\n", review.Current.Key)
				return err
			}
			fmt.Fprintf(out, "The guard refused, for %s:\n", review.Current.Key)
			for _, refusal := range review.Refusals {
				fmt.Fprintf(out, "  %s\n", printable.Quote(refusal.String()))
			}
			if review.Digest == "" && review.Next != nil && review.Next.Inherited() {
				return errors.New("this record cannot be approved; replace its environment with `usher agent attach --env FILE`")
			} else if review.Digest == "" {
				return errors.New("this declaration cannot be approved; correct it on the server")
			}
			fmt.Fprintf(out, "\nIt would run %s with:\n%s\n\n", printable.Quote(review.Next.Adapter), strings.Join(review.Changes(), "\n"))
			switch {
			case digest != "" && digest != review.Digest:
				return errors.New("the declaration has changed since that digest was shown; nothing was approved")
			case yes || digest != "":
			case !isTerminal(cmd.InOrStdin()):
				return fmt.Errorf("nothing was approved; to admit what is shown, add --digest %s, or --yes", review.Digest)
			case !confirm(cmd, "Admit it?"):
				return errors.New("nothing was approved")
			}
			if err := site.Approve(review.Current.Key, review.Digest); err != nil {
				return err
			}
			_, err = fmt.Fprintln(out, "Approved.", whenInForce(review, daemon.Running(site.Dirs)))
			return err
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "admit what the server declares now, without asking")
	cmd.Flags().StringVar(&digest, "digest", "", "admit the declaration only if it still has this `digest`")
	return cmd
}

func whenInForce(review seat.Proposal, daemonRuns bool) string {
	switch {
	case review.Next.Environment.Equal(review.Current.Environment):
		return "It is in force from the seat's next start or turn."
	case daemonRuns:
		return "It is in force once the daemon has read this declaration and restarted the seat, which `usher daemon status` shows."
	default:
		return "No daemon is running, so it is not in force until the next `usher daemon run`."
	}
}
