package usher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// A Command is a program to run in a sandbox.
type Command struct {
	// Args holds the program and its arguments. No shell reads them.
	Args []string
	// Dir is where it starts. It may be relative to the workspace.
	Dir string
	// Env adds NAME=VALUE entries. Like Args, they show in the machine's list of
	// processes, so put a token in Options.Secrets.
	Env []string
	// The streams work as in os/exec. Nil stands for the null device. When the
	// command fails, usher explains on Stderr what was refused meanwhile.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// streamGrace is how long a process that a command left behind can hold its streams open.
const streamGrace = 5 * time.Second

// Run runs a command to its end. If the context ends first, the command is killed
// with all that it started.
//
// The error is an *ExitError or a *RefusedError, matches ErrClosed or the
// context's error, or comes from a stream.
func (s *Sandbox) Run(ctx context.Context, c Command) error {
	if len(c.Args) == 0 {
		return &RefusedError{"Command.Args is empty; name a program"}
	}
	if slices.ContainsFunc(c.Env, func(entry string) bool { return strings.Index(entry, "=") < 1 }) {
		return &RefusedError{"an entry of Command.Env is not NAME=VALUE"}
	}
	if err := s.check(ctx); err != nil {
		return err
	}
	// With usher exec the command has the streams themselves, so a slow reader
	// cannot hold up the connection that a revoke needs.
	flags := []string{"exec", "--cwd=" + c.Dir}
	for _, entry := range c.Env {
		flags = append(flags, "--env="+entry)
	}
	cmd := s.usher(slices.Concat(flags, []string{"--", s.Name(), "--"}, c.Args)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.Stdin, c.Stdout, c.Stderr, streamGrace
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start a command: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })() // it may just have ended
	err := cmd.Wait()
	exit, failed := errors.AsType[*exec.ExitError](err)
	if !failed {
		return err
	}
	// The status cannot tell the command's own failure from the sandbox's end.
	if err := s.check(ctx); err != nil {
		return err
	}
	if !exit.Exited() {
		return fmt.Errorf("usher exec was ended from outside: %w", exit)
	}
	return &ExitError{exit.ExitCode()}
}

// check fails unless the sandbox still answers.
func (s *Sandbox) check(ctx context.Context) error {
	return s.server.call(ctx, "initialize", struct{}{}, nil)
}
