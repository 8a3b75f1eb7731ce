// Package cli is usher's command line: flags and output, a file per command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
)

// The headings of usher's help.
const (
	groupRun       = "run"
	groupPolicy    = "policy"
	groupFrontEnds = "front ends"
	groupSeats     = "seats"
)

// commands maps each command's name to its constructor.
var commands = make(map[string]func() *cobra.Command)

// register adds a command. Each command's file calls it from init.
func register(name string, build func() *cobra.Command) { commands[name] = build }

// Root returns the whole command tree.
func Root() *cobra.Command {
	root := bareRoot()
	for _, build := range commands {
		root.AddCommand(build())
	}
	return root
}

func bareRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "usher",
		Short: "Confine coding agents under one policy",
		Long: `usher confines coding agents under one policy. What is declared is what the
kernel enforces, and usher can show it.`,
		Example: `  usher run -- claude
  usher add-dir ../docs
  usher verify`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.AddGroup(
		&cobra.Group{ID: groupRun, Title: "Run confined:"},
		&cobra.Group{ID: groupPolicy, Title: "See and change the policy:"},
		&cobra.Group{ID: groupFrontEnds, Title: "Serve editors and other programs:"},
		&cobra.Group{ID: groupSeats, Title: "Seats in chat rooms:"},
	)
	return root
}

// Main runs the command line and returns the exit status.
func Main(args []string) int {
	if slices.Equal(args, []string{"--version"}) {
		args = []string{"version"}
	}
	var root *cobra.Command
	if len(args) > 0 && commands[args[0]] != nil {
		// Building the other commands would only add to each launch's time.
		root = bareRoot()
		root.AddCommand(commands[args[0]]())
	} else {
		root = Root()
	}
	started := false
	markStart(root, &started)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[exitStatus](err); ok {
		return int(exit)
	}
	printError(os.Stderr, err)
	misused := !started || errors.As(err, new(usageError))
	if misused {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	switch {
	case cmd.Annotations[passesStatus] != "":
		return statusRefused
	case misused:
		return statusUsage
	default:
		return statusFailed
	}
}

// markStart tells errors in the command line from those of the command itself.
func markStart(cmd *cobra.Command, started *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			if err := refuseInside(cmd); err != nil {
				return err
			}
			return run(cmd, args)
		}
	} else if cmd.HasParent() && cmd.Run == nil {
		// Cobra would answer a group's unknown subcommand with help and status 0.
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	for _, sub := range cmd.Commands() {
		markStart(sub, started)
	}
}

const (
	statusFailed  = 1
	statusUsage   = 2
	statusRefused = 125
)

// passesStatus annotates a command that exits with another program's status,
// and so reports all failures of its own as statusRefused.
const passesStatus = "passes-status"

// An exitStatus ends usher with that status and no further message.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// A usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
