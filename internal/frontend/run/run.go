// Package run is the front end behind usher run and usher exec. It puts one command
// on this process's streams, terminal and signals, as if usher were not there.
package run

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/usher/usher/internal/frontend/panel"
	"github.com/usher/usher/internal/frontend/terminal"
	"github.com/usher/usher/internal/sandbox"
)

// Signals are those that this process passes on to a command.
type Signals struct {
	caught  chan os.Signal
	handOff chan struct{}
}

// Catch starts catching signals, for good, so that none cuts usher's clean-up
// short. That takes a millisecond, so it is done while the sandbox opens.
// Until there is a command, a signal still ends usher.
func Catch() *Signals {
	s := &Signals{caught: make(chan os.Signal, 16), handOff: make(chan struct{})}
	go func() {
		for _, sig := range []syscall.Signal{
			syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
			syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGTSTP, syscall.SIGWINCH,
		} {
			if !signal.Ignored(sig) { // as under nohup
				signal.Notify(s.caught, sig)
			}
		}
		for {
			select {
			case <-s.handOff:
				return
			case sig := <-s.caught:
				if sig == syscall.SIGTSTP {
					terminal.Suspend(false)
				} else if sig != syscall.SIGWINCH {
					os.Exit(128 + int(sig.(syscall.Signal)))
				}
			}
		}
	}()
	return s
}

// Command runs cmd to its end and returns its exit status. Given the sandbox
// behind the launcher, it offers the panel.
func Command(ctx context.Context, in *sandbox.Launcher, sb *sandbox.Sandbox, cmd sandbox.Command, signals *Signals) (int, error) {
	signals.handOff <- struct{}{}
	stdio := [3]*os.File{os.Stdin, os.Stdout, os.Stderr}
	inside := stdio
	var relay *terminal.Relay
	if cmd.Terminal = slices.ContainsFunc(stdio[:], terminal.IsTerminal); cmd.Terminal {
		master, slave, err := in.OpenTerminal()
		if err != nil {
			return 0, err
		}
		defer slave.Close()
		if relay, err = terminal.New(master, stdio); err != nil {
			return 0, err
		}
		defer relay.Close()
		for i, f := range stdio {
			if terminal.IsTerminal(f) {
				inside[i] = slave
			}
		}
		var offered *panel.Panel
		defer func() { offered.Close() }()
		if panel.Wanted(sb) {
			relay.Lay(func(outer, master *os.File) terminal.Overlay {
				offered = panel.New(sb, outer, master)
				return offered
			})
		}
		relay.Start()
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = inside[0], inside[1], inside[2]
	process, err := in.Start(ctx, cmd)
	if err != nil {
		return 0, err
	}
	exited := make(chan struct{})
	defer close(exited)
	go forward(process, relay, signals.caught, exited)
	exit, err := process.Wait()
	return exit.Code, err
}

// forward passes signals on. Sending fails only once the command has ended.
func forward(process *sandbox.Process, relay *terminal.Relay, signals <-chan os.Signal, exited <-chan struct{}) {
	var stopped <-chan struct{}
	if relay != nil {
		stopped = process.Stopped()
	}
	for {
		select {
		case <-exited:
			return
		case <-stopped:
			relay.Release(func() { terminal.Suspend(true) })
			_ = process.Signal(syscall.SIGCONT)
		case sig := <-signals:
			switch {
			case sig == syscall.SIGWINCH && relay != nil:
				relay.Resize()
			case sig == syscall.SIGTSTP && relay == nil:
				// The kernel would drop SIGTSTP, as the command has no terminal.
				_ = process.Signal(syscall.SIGSTOP)
				terminal.Suspend(false)
				_ = process.Signal(syscall.SIGCONT)
			default:
				_ = process.Signal(sig.(syscall.Signal))
			}
		}
	}
}
