package terminal

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// AwaitQuiet drops a terminal's input until none has come for a moment, so that
// what it still has to say to a program is not taken for the person's answer. It
// reports false if nobody can be asked there.
func AwaitQuiet(f *os.File) bool {
	const quietMS, maxReads = 200, 100
	fd := int(f.Fd())
	if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err != nil || group != syscall.Getpgrp() {
		return false
	}
	state, err := term.MakeRaw(fd)
	if err != nil {
		return false
	}
	defer term.Restore(fd, state) //nolint:errcheck // it could be set a moment ago
	for range maxReads {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, quietMS); n == 0 && err == nil {
			return true
		} else if n > 0 {
			_, _ = unix.Read(fd, make([]byte, 4096))
		}
	}
	return false
}
