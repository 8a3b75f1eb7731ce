//go:build unix

package supervisor

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/sys/reexec"
	"github.com/usher/usher/internal/sys/sigaction"
)

// withstandSignals keeps commands, which share our user, from ending us with
// one. Ignoring signals would be inherited by them.
func withstandSignals() {
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT} {
		// The kernel shields PID 1 from any signal that it has no handler for.
		if os.Getpid() != 1 || !sigaction.Default(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	// Go's handler takes these for a crash, whoever sent them.
	const stackFault = syscall.Signal(16) // on Linux, where alone we can be PID 1
	for _, sig := range []syscall.Signal{syscall.SIGILL, syscall.SIGTRAP, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGSYS, stackFault} {
		if os.Getpid() == 1 {
			sigaction.Default(sig)
		}
	}
}

// closeInheritedFiles closes what usher's own parent left open. Ours are all
// marked close-on-exec.
func closeInheritedFiles() error {
	entries, err := os.ReadDir("/dev/fd")
	if err != nil {
		entries, err = os.ReadDir("/proc/self/fd")
	}
	if err != nil {
		return fmt.Errorf("close inherited files: %w", err)
	}
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > reexec.SocketFD && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
	return nil
}
