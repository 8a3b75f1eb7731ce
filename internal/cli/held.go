package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/frontend/terminal"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

// settleHeld names the files that a closed sandbox leaves held. Git would go on
// differing from a tracked one, so on a terminal it asks about those.
func settleHeld(cmd *cobra.Command, sb *sandbox.Sandbox) {
	stderr := cmd.ErrOrStderr()
	for _, r := range sb.Held() {
		review, err := sb.Review(r.ID)
		tracked := err == nil && review.Tracked
		if tracked && isTerminal(stderr) && terminal.AwaitQuiet(os.Stdin) {
			fmt.Fprintln(stderr, review.Printable())
			if confirm(cmd, "usher: git tracks "+printable.Quote(r.Target)+". Apply this change to it?") {
				if _, err = sb.Answer(cmd.Context(), sandbox.RequestAnswer{ID: r.ID, Approve: true, Digest: review.Digest}); err == nil {
					continue
				}
				printError(stderr, err)
			}
		}
		text := "the change to " + printable.Quote(r.Target) + " is held"
		if tracked {
			text += ", and git outside passes over that file until you settle it"
		}
		printLines(stderr, fmt.Sprintf("%s: usher approve %s shows and applies it, usher deny %[2]s discards it", text, r.ID))
	}
}
