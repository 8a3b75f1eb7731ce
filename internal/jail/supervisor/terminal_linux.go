package supervisor

import (
	"os"

	"golang.org/x/sys/unix"
)

// openTerminal does without a library, as those bring in os/exec, which is
// initialised late.
func openTerminal() (master, slave *os.File, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("open a terminal", err)
	}
	_ = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0) // if it stays locked, the next call fails
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		unix.Close(fd)
		return nil, nil, os.NewSyscallError("open a terminal", errno)
	}
	return os.NewFile(uintptr(fd), "master"), os.NewFile(peer, "terminal"), nil
}
