//go:build unix

package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/usher/usher/internal/sys/reexec"
)

// The session helper leads a terminal's session and runs the command as its
// foreground job. A command that led the session itself could not be
// suspended, as the kernel drops Ctrl-Z for a group with no parent there.
const sessionHelper reexec.Helper = "session"

func init() { sessionHelper.Handle(leadSession) }

func leadSession(args []string) int {
	tty := 0
	for tty < 3 && !term.IsTerminal(tty) {
		tty++
	}
	if len(args) < 2 || tty == 3 {
		fmt.Fprintln(os.Stderr, "usher: this helper is not for direct use")
		return 1
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGTSTP, syscall.SIGCONT)
	pid, err := execute(args[0], args[1:], &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Foreground: true, Ctty: tty},
	})
	if err != nil {
		failure := startError(args[1], err)
		fmt.Fprintln(os.Stderr, "usher:", failure)
		return failure.Status
	}
	go func() {
		for sig := range signals {
			deliver(pid, sig.(syscall.Signal))
		}
	}()
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(pid, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return 1
		case stopped(status):
			// The supervisor sees this and tells usher, whose SIGCONT we pass on.
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		default:
			return exitStatus(status)
		}
	}
}

type waitStatus interface {
	Exited() bool
	Signaled() bool
}

// stopped stands in for WaitStatus.Stopped, which on macOS is false after
// SIGSTOP. No wait here asks about continued processes, so what has not ended
// has stopped.
func stopped(status waitStatus) bool { return !status.Exited() && !status.Signaled() }
