package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/frontend/run"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
)

func init() { register("exec", execCommand) }

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] NAME [--] COMMAND [ARG...]",
		Short: "Run a command in a running sandbox",
		Long: `Run a command in a running sandbox, under the policy in force there. It shares
that sandbox's /tmp, loopback and processes. The exit status is as for run.`,
		Example:           `  usher exec api -- curl localhost:3000`,
		GroupID:           groupRun,
		Annotations:       map[string]string{passesStatus: "yes"},
		Args:              needCommand(1),
		ValidArgsFunction: completeSandboxes,
	}
	dir := cmd.Flags().String("cwd", "", "start in `DIR`, which may be relative to the workspace")
	env := cmd.Flags().StringArray("env", nil, "set a variable for this command: `NAME=VALUE`")
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[1] == "--" {
			args = slices.Delete(args, 1, 2)
		}
		if err := cmd.Args(cmd, args); err != nil {
			return err
		}
		for _, entry := range *env {
			if strings.Index(entry, "=") < 1 {
				return usagef("--env takes NAME=VALUE here, not %.40q", entry)
			}
		}
		signals := run.Catch()
		d, err := dirs.Current()
		if err != nil {
			return err
		}
		remote, err := sandbox.Dial(d, args[0])
		if err != nil {
			return err
		}
		defer remote.Close()
		if !remote.Confined {
			fmt.Fprintf(cmd.ErrOrStderr(), "usher: confinement is off in sandbox %s: the command runs unconfined\n", args[0])
		}
		command := sandbox.Command{Argv: args[1:], Dir: *dir, Env: *env}
		if kind := os.Getenv("TERM"); kind != "" {
			command.Env = slices.Insert(command.Env, 0, "TERM="+kind)
		}
		began := time.Now()
		status, err := run.Command(cmd.Context(), &remote.Launcher, nil, command, signals)
		var refusals []sandbox.Event
		if status != 0 {
			refusals = remote.Refusals(began)
		}
		return conclude(cmd.ErrOrStderr(), status, err, refusals)
	}
	return cmd
}
