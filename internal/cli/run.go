package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/frontend/run"
	"github.com/usher/usher/internal/mcpgateway"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("run", runCommand) }

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND [ARG...]",
		Short: "Run a command confined",
		Long: `Run a command confined. It can write in the workspace, read the system and your
toolchains, and reach no network. claude, codex, pi, gemini, opencode and deepcode
are recognised and get what they need, while their model keys stay outside.

The exit status is the command's, or 128+n after signal n, 126 or 127 as in a
shell, and 125 when usher refuses or fails.`,
		Example: `  usher run -- claude
  usher run --add-dir ../lib --allow-registry npm -- npm test`,
		GroupID:     groupRun,
		Annotations: map[string]string{passesStatus: "yes"},
		Args:        needCommand(0),
	}
	flags := addPolicyFlags(cmd)
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(cmd *cobra.Command, argv []string) error {
		signals := run.Catch()
		typed := typedFlags(cmd, argv)
		sb, done, err := openSandbox(cmd, flags, "run", argv)
		if err != nil {
			return err
		}
		stderr := cmd.ErrOrStderr()
		argv, servers, err := mcpgateway.Attach(cmd.Context(), sb, argv, func(text string) { printLines(stderr, text) })
		if err != nil {
			done()
			return err
		}
		began := time.Now()
		status, err := run.Command(cmd.Context(), &sb.Launcher, sb, sandbox.Command{Argv: argv}, signals)
		servers.Close()
		done()
		refusals := slices.DeleteFunc(sb.Refusals(began), func(e sandbox.Event) bool { return status == 0 && isIncidental(sb, e) })
		if isTerminal(stderr) {
			printSummary(stderr, sb, refusals)
			refusals = nil
		}
		printResume(stderr, sb, typed)
		return conclude(stderr, status, err, refusals)
	}
	return cmd
}

// typedFlags returns the words between usher's command and the one that it runs.
func typedFlags(cmd *cobra.Command, argv []string) []string {
	before := os.Args[:max(0, len(os.Args)-len(argv))]
	before = before[slices.Index(before, cmd.Name())+1:]
	return slices.DeleteFunc(slices.Clone(before), func(word string) bool { return word == "--" })
}

// needCommand requires a command after the first skip arguments.
func needCommand(skip int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) <= skip {
			return usagef("name a command to run, as in: %s", cmd.UseLine())
		}
		return nil
	}
}

// conclude turns the end of a confined command into usher's own, and explains
// the refusals that may be why it failed.
func conclude(stderr io.Writer, status int, err error, refusals []sandbox.Event) error {
	if failure := new(sandbox.StartError); errors.As(err, &failure) {
		fmt.Fprintln(stderr, "usher:", printable.Quote(failure.Message))
		return exitStatus(failure.Status)
	} else if err != nil {
		return err
	}
	for _, e := range refusals {
		if status != 0 || e.Path != "" { // git can lose a write and still exit 0
			printEvent(stderr, e)
		}
	}
	return exitStatus(status)
}
