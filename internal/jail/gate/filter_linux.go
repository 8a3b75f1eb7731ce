package gate

import (
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail/bpf"
)

const listenerFlags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV

// writeFlags are those with which open can change something.
const writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

// Filter sends the calls of this thread, and of all that it starts, to the
// gate. An earlier filter must have refused foreign ABIs and io_uring.
func (g *Gate) Filter() (err error) {
	if g.listener, err = bpf.Install(g.program(), listenerFlags); err != nil {
		return fmt.Errorf("install the gate's filter: %w", err)
	}
	// Before Linux 6.6 this fails, and each call takes some microseconds longer.
	_ = unix.IoctlSetInt(g.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return nil
}

func (g *Gate) program() bpf.Program {
	allow, notify, unknown := bpf.Return(bpf.Allow), bpf.Return(unix.SECCOMP_RET_USER_NOTIF), bpf.Return(bpf.Unknown)
	opens := slices.Concat(bpf.Has(unix.O_PATH, allow), bpf.Has(writeFlags, notify), allow)
	if g.reads {
		opens = slices.Concat(bpf.Has(unix.O_PATH, allow), notify)
	}
	var wall, requests bpf.Program
	if g.wall != nil {
		wall, requests = wallProgram(), wallRequests()
	}
	steps := slices.Concat(
		bpf.Load(bpf.Number), wall,
		bpf.Is(unix.SYS_OPENAT, bpf.Load(bpf.Arg2), opens),
		bpf.Is(sysOpen, bpf.Load(bpf.Arg1), opens),
		bpf.Is(unix.SYS_IOCTL, bpf.Load(bpf.Arg1), requests, refuseSubvolumes(), allow),
		// The gate could not read the arguments of a process that is not dumpable.
		bpf.Is(unix.SYS_PRCTL, bpf.Load(bpf.Arg0),
			bpf.Is(unix.PR_SET_DUMPABLE, bpf.Load(bpf.Arg1), bpf.Is(0, bpf.Return(unix.SECCOMP_RET_ERRNO))), allow),
	)
	// Callers of these fall back to older calls. The flags of openat2 are in
	// memory, so it can be let go on only where Landlock refuses all that it may do.
	var missing []uint32
	if g.reads || ABI() < truncateABI {
		missing = append(missing, unix.SYS_OPENAT2)
	}
	if g.attributes {
		missing = append(missing, unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR)
	}
	for _, number := range missing {
		steps = append(steps, bpf.Is(number, unknown)...)
	}
	numbers := slices.Sorted(maps.Keys(g.handlers))
	for i, number := range numbers {
		steps = append(steps, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jt: uint8(len(numbers) - i)})
	}
	return slices.Concat(steps, allow, notify)
}

// refuseSubvolumes stops the requests with which btrfs and bcachefs make and
// remove names out of Landlock's sight.
func refuseSubvolumes() bpf.Program {
	steps := bpf.Mask(0xffff) // the driver and the number, without the size
	for _, request := range []uint32{0x9401, 0x940e, 0x940f, 0x9417, 0x9418, 0x943f, 0xbc10, 0xbc11, 0xbc1d, 0xbc1e} {
		steps = append(steps, bpf.Is(request, bpf.Return(bpf.Refuse))...)
	}
	return steps
}
