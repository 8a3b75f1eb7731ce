package supervisor

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The filter is assembled here because it needs a few dozen instructions, and
// a library's tables of system calls would be built at every start of usher.

var forbidden = []uint32{
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR,
	unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK,
	unix.SYS_MOUNT_SETATTR, unix.SYS_SETNS, unix.SYS_OPEN_BY_HANDLE_AT,
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
}

// Offsets into struct seccomp_data. An argument's low half comes first on
// every architecture in auditArch, and is all that the kernel reads of an int.
const (
	atNumber = 0
	atArch   = 4
	atArg0   = 16
	atArg1   = 24
	atArg2   = 32
)

const (
	allow   = unix.SECCOMP_RET_ALLOW
	refuse  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	unknown = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	x32Bit  = 0x40000000
)

func auditArch() (uint32, error) {
	switch runtime.GOARCH {
	case "amd64":
		return unix.AUDIT_ARCH_X86_64, nil
	case "arm64":
		return unix.AUDIT_ARCH_AARCH64, nil
	case "riscv64":
		return unix.AUDIT_ARCH_RISCV64, nil
	default:
		return 0, fmt.Errorf("there is none for %s", runtime.GOARCH)
	}
}

type program = []unix.SockFilter

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func verdict(action uint32) program { return program{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

// when runs the body if the loaded word passes the test.
func when(test uint16, value uint32, body ...program) program {
	steps := slices.Concat(body...)
	return append(program{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(steps))}}, steps...)
}

func is(value uint32, body ...program) program { return when(unix.BPF_JEQ, value, body...) }

func filter(arch uint32) program {
	noUserNamespace := slices.Concat(load(atArg0), when(unix.BPF_JSET, unix.CLONE_NEWUSER, verdict(refuse)), verdict(allow))
	calls := slices.Concat(
		load(atNumber),
		when(unix.BPF_JGE, x32Bit, verdict(unknown)),
		is(unix.SYS_IOCTL, load(atArg1), is(unix.TIOCSTI, verdict(refuse)), is(unix.TIOCLINUX, verdict(refuse)), verdict(allow)),
		is(unix.SYS_CLONE, noUserNamespace),
		is(unix.SYS_UNSHARE, noUserNamespace),
		// Its flags are in memory, out of the filter's sight. Callers fall back to clone.
		is(unix.SYS_CLONE3, verdict(unknown)),
		is(unix.SYS_SOCKET, load(atArg0), is(unix.AF_VSOCK, verdict(refuse)), verdict(allow)),
		// A command may not set RLIMIT_LOCKS, which marks its tree, nor the
		// limits of another process, which could be the supervisor.
		is(unix.SYS_SETRLIMIT, load(atArg0), is(unix.RLIMIT_LOCKS, verdict(refuse)), verdict(allow)),
		is(unix.SYS_PRLIMIT64, load(atArg2), is(0, load(atArg2+4), is(0, verdict(allow))),
			load(atArg1), is(unix.RLIMIT_LOCKS, verdict(refuse)),
			load(atArg0), is(0, verdict(allow)), verdict(refuse)),
	)
	for _, number := range forbidden {
		calls = append(calls, is(number, verdict(refuse))...)
	}
	return slices.Concat(load(atArch), is(arch, calls, verdict(allow)), verdict(unix.SECCOMP_RET_KILL_PROCESS))
}

// installFilter filters the calling thread and all that it starts.
func installFilter() error {
	arch, err := auditArch()
	if err != nil {
		return err
	}
	steps := filter(arch)
	prog := unix.SockFprog{Len: uint16(len(steps)), Filter: &steps[0]}
	// Without SPEC_ALLOW, older kernels slow every filtered process down.
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return errno
	}
	return nil
}
