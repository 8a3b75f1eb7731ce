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
	"add-dir", "remove-dir", "allow-host", "remove-host", "trust",
	"explain", "why", "ps", "exec", "log", "clean", "agent", "daemon",
}

func refuseInside(cmd *cobra.Command) error {
	path := cmd.CommandPath()
	if words := strings.Fields(path); len(words) < 2 || !slices.Contains(outsideOnly, words[1]) || !platform.This(os.Environ()).InSandbox() {
		return nil
	}
	return fmt.Errorf("%s does not work inside a sandbox, and nothing was changed; ask the user to run it in a terminal outside", path)
}
