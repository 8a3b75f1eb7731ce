//go:build unix && !linux

package terminal

import (
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
)

const (
	getModes = unix.TIOCGETA
	setModes = unix.TIOCSETA

	maxDescriptor = unix.FD_SETSIZE - 1
)

// readable waits for input on fd or on wake, and reports whether fd has some
// or has ended. An fd of -1 never has. poll does not work on macOS's terminals.
func readable(fd, wake int, wait time.Duration) bool {
	var set unix.FdSet
	set.Set(wake)
	if fd >= 0 {
		set.Set(fd)
	}
	timeout := unix.NsecToTimeval(wait.Nanoseconds())
	_, err := unix.Select(max(wake, fd)+1, &set, nil, nil, &timeout)
	return err == nil && fd >= 0 && set.IsSet(fd)
}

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
