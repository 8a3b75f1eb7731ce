package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/frontend/acp"
	"github.com/usher/usher/internal/sandbox"
)

func init() { register("acp", acpCommand) }

func acpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "acp [flags] [--] AGENT [ARG...]",
		GroupID: groupFrontEnds,
		Short:   "Confine an editor's agent, over the Agent Client Protocol",
		Long: `Run an ACP agent in a sandbox, between it and the editor. A session's
directories become writable, /add-dir works in the chat, and the agent's
requests for files and terminals are served inside the sandbox. It gets the MCP
servers that the editor passes, not those that you configured for the agent.`,
		Example: `  usher acp -- claude-agent-acp`,
		Args: func(_ *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return usagef("name the agent to run, as in: usher acp -- claude-agent-acp")
			}
			return nil
		},
	}
	cmd.Flags().SetInterspersed(false)
	return asFrontEnd(cmd, func(ctx context.Context, sb *sandbox.Sandbox, in *os.File, argv []string) error {
		return acp.Serve(ctx, sb, argv, in, os.Stdout, os.Stderr)
	})
}
