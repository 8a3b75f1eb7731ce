package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/sys/panics"
)

// A Launcher starts commands in a sandbox, of this process or of another.
type Launcher struct {
	starter  jail.Starter
	dir      string
	environ  func() []string
	refusals func(since time.Time) []Event
	report   func(*panics.Error)
}

// A Command is a program to run in a sandbox.
type Command struct {
	Argv []string
	Env  []string // added to the policy's
	Dir  string   // relative to the workspace, which is the default
	// A pipe or a socket is passed as it is, and may be closed after Start.
	// Nil is /dev/null.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal says that one of the streams is from OpenTerminal, and makes it
	// the command's controlling terminal. No other terminal ever enters a jail.
	Terminal bool
	Timeout  time.Duration // 0 means none
}

// A StartError says why a command could not be run, with a shell's status.
type StartError = jail.StartError

// An Exit says how a command ended.
type Exit struct {
	Code     int // 128+n after signal n
	TimedOut bool
}

// A Process is a running command.
type Process struct {
	process jail.Process
	wait    func() (Exit, error)
}

var errTimedOut = errors.New("the command timed out")

// Start starts a command. If ctx ends or the time runs out before it exits,
// it is killed with all that it started. The caller must call Wait.
func (l *Launcher) Start(ctx context.Context, cmd Command) (*Process, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	spec := jail.Spec{Argv: cmd.Argv, Dir: cmd.Dir, Terminal: cmd.Terminal}
	if !filepath.IsAbs(spec.Dir) {
		spec.Dir = filepath.Join(l.dir, spec.Dir)
	}
	spec.Env = lastOfEach(slices.Concat(l.environ(), []string{"PWD=" + spec.Dir}, cmd.Env))
	streams, err := connectStreams(cmd)
	if err != nil {
		return nil, err
	}
	spec.Stdio = streams.inside
	process, err := l.starter.Start(spec)
	streams.release()
	if err != nil {
		streams.finish()
		return nil, err
	}
	streams.feed()

	cancel := func() {}
	if cmd.Timeout > 0 {
		ctx, cancel = context.WithTimeoutCause(ctx, cmd.Timeout, errTimedOut)
	}
	killed := make(chan error, 1)
	spare := context.AfterFunc(ctx, func() { killed <- process.Kill() })
	return &Process{process: process, wait: sync.OnceValues(func() (exit Exit, err error) {
		defer cancel()
		exit.Code, err = process.Wait()
		if !spare() {
			err = errors.Join(err, <-killed)
			exit.TimedOut = errors.Is(context.Cause(ctx), errTimedOut)
		}
		streams.finish()
		if bug := streams.bug.Load(); bug != nil {
			l.report(bug)
			err = errors.Join(err, bug)
		}
		return exit, err
	})}, nil
}

// lastOfEach keeps one entry for each variable, as programs disagree on which
// of two counts.
func lastOfEach(env []string) []string {
	index := make(map[string]int, len(env))
	out := env[:0]
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		if i, seen := index[name]; seen {
			out[i] = entry
		} else {
			index[name], out = len(out), append(out, entry)
		}
	}
	return out
}

// OpenTerminal returns both ends of a new pseudo-terminal of the jail's own.
func (l *Launcher) OpenTerminal() (master, slave *os.File, err error) {
	return l.starter.OpenTerminal()
}

// Refusals returns the latest distinct denials since a moment.
func (l *Launcher) Refusals(since time.Time) []Event { return l.refusals(since) }

// Wait waits until the command has exited and its output has been written.
// What it left in the background runs on until Kill or the sandbox's end.
func (p *Process) Wait() (Exit, error) { return p.wait() }

// Signal sends the command a signal. Those that a terminal would send reach
// its whole process group.
func (p *Process) Signal(sig syscall.Signal) error { return p.process.Signal(sig) }

// Kill ends the command and all that it started, even after it has exited.
func (p *Process) Kill() error { return p.process.Kill() }

// Stopped delivers a value each time that the command is suspended.
func (p *Process) Stopped() <-chan struct{} { return p.process.Stopped() }

// A Result is a finished command with its output.
type Result struct {
	Exit
	Stdout, Stderr []byte
	Truncated      bool
}

// Run runs a command to its end, and keeps up to limit bytes of each stream.
func (l *Launcher) Run(ctx context.Context, cmd Command, limit int) (Result, error) {
	stdout, stderr := &capture{limit: limit}, &capture{limit: limit}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	process, err := l.Start(ctx, cmd)
	if err != nil {
		return Result{}, err
	}
	exit, err := process.Wait()
	return Result{Exit: exit, Stdout: stdout.data, Stderr: stderr.data, Truncated: stdout.cut || stderr.cut}, err
}

type capture struct {
	limit int
	data  []byte
	cut   bool
}

func (c *capture) Write(p []byte) (int, error) {
	room := c.limit - len(c.data)
	c.data, c.cut = append(c.data, p[:min(len(p), room)]...), c.cut || len(p) > room
	return len(p), nil
}
