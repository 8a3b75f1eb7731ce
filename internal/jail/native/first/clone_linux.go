package first

import (
	"os"
	"syscall"

	"github.com/usher/usher/internal/sys/reexec"
)

// Package syscall lacks these, and x/sys/unix is initialised late.
const (
	capDACOverride    = 1
	capSetGID         = 6
	capSetUID         = 7
	capSetPCap        = 8
	capNetBindService = 10
	capNetAdmin       = 12
	capSysChroot      = 18
	capSysAdmin       = 21
)

func start() (Process, error) {
	self, err := os.Executable()
	if err != nil {
		return Process{}, err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return Process{}, err
	}
	defer syscall.Close(ends[1])
	pid, err := clone(self, ends[1])
	if err == nil {
		_, _ = syscall.Write(ends[0], []byte{0}) // for AwaitIDs; a process that has died fails its first request
		return Process{pid, os.NewFile(uintptr(ends[0]), "supervisor")}, nil
	}
	syscall.Close(ends[0])
	return Process{}, err
}

// AwaitIDs is the process's first step. It reports whether its IDs are mapped.
func AwaitIDs() bool {
	for {
		if n, err := syscall.Read(reexec.SocketFD, make([]byte, 1)); err != syscall.EINTR {
			return n == 1
		}
	}
}

// clone starts the process in our own memory, as vfork does, and maps its IDs
// afterwards. To map them first, Go would fork, which takes time in proportion
// to our size and slows each of our next writes to a page.
func clone(self string, socket int) (pid int, err error) {
	const closed = ^uintptr(0)
	const namespaces = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
		syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS
	sys := &syscall.SysProcAttr{
		Setsid:      true,
		Cloneflags:  namespaces | syscall.CLONE_VM | syscall.CLONE_VFORK,
		AmbientCaps: []uintptr{capSysAdmin, capSysChroot, capDACOverride, capNetAdmin, capNetBindService, capSetPCap},
	}
	spawn := func() (int, error) {
		return syscall.ForkExec("/proc/self/exe", []string{"usher", Helper.Arg(), self}, &syscall.ProcAttr{
			Dir: "/", Env: reexec.Environ(), Files: []uintptr{closed, closed, closed, reexec.SocketFD: uintptr(socket)}, Sys: sys,
		})
	}
	if pid, err = spawn(); err == nil {
		if err = mapIDs(pid); err == nil {
			return pid, nil
		}
		_ = syscall.Kill(pid, syscall.SIGKILL)
		_, _ = syscall.Wait4(pid, nil, 0, nil)
	}
	// Until it is mapped, root cannot run a program that is another user's alone.
	sys.Cloneflags = namespaces
	sys.UidMappings, sys.GidMappings = idMaps()
	return spawn()
}
