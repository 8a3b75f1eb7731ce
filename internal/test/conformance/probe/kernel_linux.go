package main

import (
	"fmt"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// calls have arguments that the kernel rejects, so they do nothing anywhere.
// Only the filter answers them with EPERM.
var calls = map[string][4]uintptr{
	"mount":    {unix.SYS_MOUNT},
	"keyctl":   {unix.SYS_KEYCTL, 1 << 20},
	"bpf":      {unix.SYS_BPF, 1 << 20},
	"io_uring": {unix.SYS_IO_URING_SETUP},
	"vsock":    {unix.SYS_SOCKET, unix.AF_VSOCK, 1 << 30},
	"tiocsti":  {unix.SYS_IOCTL, 1 << 20, unix.TIOCSTI},
}

func kernelAction(action string, args []string) error {
	if action == "userns" {
		cmd := exec.Command("true")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		return cmd.Run()
	}
	call, known := calls[args[0]]
	if action != "call" || !known {
		return fmt.Errorf("unknown action %s %s", action, args[0])
	}
	if _, _, errno := unix.Syscall6(call[0], call[1], call[2], call[3], 0, 0, 0); errno == unix.EPERM {
		return errno
	}
	return nil
}
