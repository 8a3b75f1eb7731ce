package terminal

import (
	"math"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/sys/sigaction"
)

const (
	getModes = unix.TCGETS
	setModes = unix.TCSETS

	maxDescriptor = math.MaxInt32
)

// readable waits for input on fd or on wake, and reports whether fd has some
// or has ended. An fd of -1 never has.
func readable(fd, wake int, wait time.Duration) bool {
	fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}, {Fd: int32(wake), Events: unix.POLLIN}}
	_, err := unix.Poll(fds, int(wait.Milliseconds()))
	return err == nil && fds[0].Revents != 0
}

// Suspend stops this process as Ctrl-Z would, with the rest of its job if
// group is set, and returns once it is continued. Go keeps its handler for
// SIGTSTP for good, and SIGSTOP would hang where no shell can resume us.
func Suspend(group bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, _ := sigaction.Swap(unix.SIGTSTP, sigaction.Ignore)
	if group {
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	sigaction.Default(unix.SIGTSTP)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGTSTP)
	sigaction.Swap(unix.SIGTSTP, own)
}
