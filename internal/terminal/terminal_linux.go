package terminal

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	getModes = unix.TCGETS
	setModes = unix.TCSETS
)

// Suspend stops this process as Ctrl-Z would, with the rest of its job if
// group is set, and returns once it is continued. Go keeps its handler for
// SIGTSTP for good, and SIGSTOP would hang where no shell can resume us.
func Suspend(group bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	type action [8]uintptr // room for any struct sigaction; the handler comes first
	set := func(next, previous *action) {
		const sigsetSize = 8
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(previous)), sigsetSize, 0, 0)
	}
	var byDefault, ignore, own action
	ignore[0] = 1
	set(&ignore, &own)
	if group {
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	set(&byDefault, nil)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGTSTP)
	set(&own, nil)
}
