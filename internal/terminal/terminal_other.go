//go:build unix && !linux

package terminal

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

const (
	getModes = unix.TIOCGETA
	setModes = unix.TIOCSETA
)

// Suspend stops this process, with the rest of its job if group is set, and
// returns once it is continued.
func Suspend(group bool) {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	pid := os.Getpid()
	if group {
		pid = 0
	}
	if unix.Kill(pid, unix.SIGSTOP) == nil {
		<-continued
	}
}
