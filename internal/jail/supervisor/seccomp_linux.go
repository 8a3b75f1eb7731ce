package supervisor

import (
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail/bpf"
)

var forbidden = []uint32{
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR,
	unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK,
	unix.SYS_MOUNT_SETATTR, unix.SYS_SETNS, unix.SYS_OPEN_BY_HANDLE_AT,
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
}

const x32Bit = 0x40000000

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

func filter(arch uint32) bpf.Program {
	allow, refuse, unknown := bpf.Return(bpf.Allow), bpf.Return(bpf.Refuse), bpf.Return(bpf.Unknown)
	noUserNamespace := slices.Concat(bpf.Load(bpf.Arg0), bpf.Has(unix.CLONE_NEWUSER, refuse), allow)
	calls := slices.Concat(
		bpf.Load(bpf.Number),
		bpf.When(unix.BPF_JGE, x32Bit, unknown),
		bpf.Is(unix.SYS_IOCTL, bpf.Load(bpf.Arg1), bpf.Is(unix.TIOCSTI, refuse), bpf.Is(unix.TIOCLINUX, refuse), allow),
		bpf.Is(unix.SYS_CLONE, noUserNamespace),
		bpf.Is(unix.SYS_UNSHARE, noUserNamespace),
		// Its flags are in memory, out of the filter's sight. Callers fall back to clone.
		bpf.Is(unix.SYS_CLONE3, unknown),
		bpf.Is(unix.SYS_SOCKET, bpf.Load(bpf.Arg0), bpf.Is(unix.AF_VSOCK, refuse), allow),
		// A command may not set RLIMIT_LOCKS, which marks its tree, nor the
		// limits of another process, which could be the supervisor.
		bpf.Is(unix.SYS_SETRLIMIT, bpf.Load(bpf.Arg0), bpf.Is(unix.RLIMIT_LOCKS, refuse), allow),
		bpf.Is(unix.SYS_PRLIMIT64, bpf.Load(bpf.Arg2), bpf.Is(0, bpf.Load(bpf.Arg2+4), bpf.Is(0, allow)),
			bpf.Load(bpf.Arg1), bpf.Is(unix.RLIMIT_LOCKS, refuse),
			bpf.Load(bpf.Arg0), bpf.Is(0, allow), refuse),
	)
	for _, number := range forbidden {
		calls = append(calls, bpf.Is(number, refuse)...)
	}
	return slices.Concat(bpf.Load(bpf.Arch), bpf.Is(arch, calls, allow), bpf.Return(unix.SECCOMP_RET_KILL_PROCESS))
}

// installFilter filters the calling thread and all that it starts.
func installFilter() error {
	arch, err := auditArch()
	if err != nil {
		return err
	}
	_, err = bpf.Install(filter(arch), 0)
	return err
}
