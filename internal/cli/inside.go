package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/jail/platform"
)

// outsideOnly lists the commands that read or change usher's state. A sandbox
// sees an empty one in its private home, so there they would report what is not so.
var outsideOnly = []string{
	"remove-dir", "remove-host", "trust", "requests", "approve", "deny",
	"checkpoints", "diff", "undo", "export-conversation",
	"explain", "why", "ps", "exec", "log", "clean", "agent", "daemon",
}

func refuseInside(cmd *cobra.Command) error {
	path := cmd.CommandPath()
	if words := strings.Fields(path); len(words) < 2 || !slices.Contains(outsideOnly, words[1]) || !isInside() {
		return nil
	}
	return notInside(path)
}

func isInside() bool { return platform.This(os.Environ()).InSandbox() }

func notInside(command string) error {
	return fmt.Errorf("%s does not work inside a sandbox, and nothing was changed; ask the user to run it in a terminal outside", command)
}
