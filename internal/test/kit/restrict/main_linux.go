// Command restrict runs a program as a less able machine would. Its arguments
// are a list of the kit's restrictions, and the command.
package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail/bpf"
)

var mounts = []uint32{
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSCONFIG,
	unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
}

// docker lists what else Docker's default profile refuses a container with no added capability.
var docker = []uint32{
	unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_PIDFD_GETFD, unix.SYS_KCMP, unix.SYS_PROCESS_MADVISE, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN,
	unix.SYS_USERFAULTFD, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FANOTIFY_INIT,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_SYSLOG, unix.SYS_SETHOSTNAME, unix.SYS_ACCT,
	unix.SYS_QUOTACTL, unix.SYS_MBIND, unix.SYS_SET_MEMPOLICY, unix.SYS_GET_MEMPOLICY, unix.SYS_MOVE_PAGES,
}

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

func main() {
	runtime.LockOSThread()
	allow, refuse, unknown := bpf.Return(bpf.Allow), bpf.Return(bpf.Refuse), bpf.Return(bpf.Unknown)
	steps := bpf.Load(bpf.Number)
	var refused []uint32
	for name := range strings.SplitSeq(os.Args[1], ",") {
		switch name {
		case "container":
			refused = slices.Concat(mounts, docker)
			steps = slices.Concat(steps, bpf.Is(unix.SYS_CLONE3, unknown), bpf.Is(unix.SYS_CLONE, bpf.Load(bpf.Arg0), bpf.Has(namespaces, refuse), allow))
		case "no-mounts":
			refused = mounts
		case "no-landlock":
			steps = append(steps, bpf.Is(unix.SYS_LANDLOCK_CREATE_RULESET, unknown)...)
		}
	}
	for _, number := range refused {
		steps = append(steps, bpf.Is(number, refuse)...)
	}
	var err error
	if os.Geteuid() != 0 {
		err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	}
	if err == nil {
		_, err = bpf.Install(append(steps, allow...), 0)
	}
	if err == nil {
		err = unix.Exec(os.Args[2], os.Args[2:], os.Environ())
	}
	fmt.Fprintln(os.Stderr, "restrict:", err)
	os.Exit(1)
}
