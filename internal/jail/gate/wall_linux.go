package gate

import (
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/bpf"
)

// With no namespaces around it, the gate is the wall. The machine's files,
// terminals, processes and loopback are then in reach of any call that it lets
// go on. So it lets none go on whose decision rests on the caller's memory,
// unless Landlock refuses all that the call could become.

// A wall is what the gate then knows to be the jail's.
type wall struct {
	*jail.Wall
	sockets

	mu        sync.Mutex
	terminals map[string]int // a handle on each, by its path
}

func newWall(w *jail.Wall) *wall {
	if w == nil {
		return nil
	}
	return &wall{Wall: w, terminals: make(map[string]int), sockets: newSockets()}
}

func addWallHandlers(h map[uint32]Handler) {
	h[unix.SYS_FACCESSAT] = func(c *Call) error { return c.access(c.at(0), c.Int(2), 0) }
	h[unix.SYS_FACCESSAT2] = func(c *Call) error { return c.access(c.at(0), c.Int(2), c.Int(3)) }
	h[sysAccess] = func(c *Call) error { return c.access(c.here(0), c.Int(1), 0) }
	addNetworkHandlers(h)
	addProcessHandlers(h)
}

// wallProgram refuses what no handler could make safe. The call's number is loaded.
func wallProgram() bpf.Program {
	allow, refuse := bpf.Return(bpf.Allow), bpf.Return(bpf.Refuse)
	noFastOpen := func(flags uint32) bpf.Program { // which connects, out of Landlock's sight
		return slices.Concat(bpf.Load(flags), bpf.Has(unix.MSG_FASTOPEN, bpf.Return(unix.SECCOMP_RET_ERRNO|uint32(unix.EOPNOTSUPP))), allow)
	}
	noOption := func(name uint32) bpf.Program {
		return slices.Concat(bpf.Load(bpf.Arg1), bpf.Is(unix.SOL_SOCKET, bpf.Load(bpf.Arg2), bpf.Is(name, refuse)), allow)
	}
	steps := slices.Concat(
		// A datagram can be sent to any path.
		bpf.Is(unix.SYS_SOCKETPAIR, bpf.Load(bpf.Arg1), bpf.Mask(socketKind), bpf.Is(unix.SOCK_STREAM, allow), bpf.Is(unix.SOCK_SEQPACKET, allow), refuse),
		bpf.Is(unix.SYS_SENDTO, noFastOpen(bpf.Arg3)),
		bpf.Is(unix.SYS_SENDMSG, noFastOpen(bpf.Arg2)),
		bpf.Is(unix.SYS_SENDMMSG, noFastOpen(bpf.Arg3)),
		// These give a handle by which to signal the peer.
		bpf.Is(unix.SYS_GETSOCKOPT, noOption(unix.SO_PEERPIDFD)),
		bpf.Is(unix.SYS_SETSOCKOPT, noOption(unix.SO_PASSPIDFD)),
		// These aim signals at a process.
		bpf.Is(unix.SYS_FCNTL, bpf.Load(bpf.Arg1), bpf.Is(unix.F_SETOWN_EX, refuse), bpf.Is(unix.F_SETOWN, bpf.Return(unix.SECCOMP_RET_USER_NOTIF)), allow),
	)
	for _, number := range []uint32{ // the machine's one set of these has no paths to judge
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK, unix.SYS_FANOTIFY_INIT,
	} {
		steps = append(steps, bpf.Is(number, bpf.Return(bpf.Unknown))...)
	}
	return steps
}

// wallRequests refuses the ioctl requests that aim signals, or that change a
// file through a descriptor for reading. The request is loaded.
func wallRequests() (steps bpf.Program) {
	const setOwner, setAttributes, setVersion = 0x8901, 0x401c5820, 0x40087602
	for _, request := range []uint32{
		setOwner, unix.SIOCSPGRP, unix.FS_IOC_SETFLAGS, setAttributes, setVersion, unix.FS_IOC_ENABLE_VERITY, unix.FS_IOC_SET_ENCRYPTION_POLICY,
	} {
		steps = append(steps, bpf.Is(request, bpf.Return(bpf.Refuse))...)
	}
	return steps
}

// access answers as the mounts would have. The call changes nothing, so it can go on.
func (c *Call) access(a argument, mode, flags int) error {
	p, err := c.findFile(a, flags&unix.AT_SYMLINK_NOFOLLOW == 0, flags&unix.AT_EMPTY_PATH != 0)
	if err != nil || p.Path == "" || p.look() != nil {
		return Continue
	}
	writes := mode&unix.W_OK != 0
	switch v := c.match(&p); {
	case p.proc:
		if pid, _ := procOwner(p.Path); writes && pid == 0 {
			return unix.EROFS
		}
	case p.kind == unix.S_IFCHR || p.kind == unix.S_IFBLK:
		if !c.admitsDevice(&p) {
			return unix.ENOENT
		}
	case v.action == jail.Hide && (writes || p.kind != unix.S_IFDIR || !v.shows()):
		return v.unreadable()
	case writes && v.action != jail.Allow && p.kind != unix.S_IFIFO && p.kind != unix.S_IFSOCK:
		return unix.EROFS
	}
	return Continue
}

func isMultiplexer(at string) bool { return at == "/dev/ptmx" || at == "/dev/pts/ptmx" }

func (c *Call) admitsDevice(p *Place) bool {
	return isMultiplexer(p.Path) || c.wall.hasTerminal(p.Path) || slices.ContainsFunc(c.direct, func(dir string) bool { return within(p.Path, dir) })
}

func (c *Call) openDevice(p *Place, flags int) error {
	if c.isOwnTerminal(p) {
		return c.openTerminal(flags)
	}
	admitted := func() bool { return p.Dir < 0 && c.alreadyOpen(p, flags) || c.admitsDevice(p) }
	if !admitted() {
		return unix.ENOENT
	}
	fd, err := c.perform(p, flags, 0, 0)
	switch {
	case err != nil:
		return err
	case !admitted(): // the terminal's number has just gone to another
		return unix.ENOENT
	case isMultiplexer(p.Path):
		c.AddTerminal(fd)
	}
	return c.Give(fd, flags&unix.O_CLOEXEC != 0, false)
}

// AddTerminal lets commands open the other end of a pseudo-terminal.
func (g *Gate) AddTerminal(master int) {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if g.wall == nil || err != nil {
		return
	}
	at := "/dev/pts/" + strconv.Itoa(int(number))
	handle, err := unix.Open(at, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return // then it cannot be opened
	}
	g.wall.mu.Lock()
	defer g.wall.mu.Unlock()
	for other, old := range g.wall.terminals {
		if other == at || !exists(old) {
			unix.Close(old)
			delete(g.wall.terminals, other)
		}
	}
	g.wall.terminals[at] = handle
}

func exists(handle int) bool {
	st, err := examine(handle, "")
	return err == nil && st.Nlink > 0
}

func (w *wall) hasTerminal(at string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	handle, known := w.terminals[at]
	return known && exists(handle)
}

// redirect leads shared memory to a directory of the jail's. No variable can.
func (w *wall) redirect(at string) string {
	if rest, ok := strings.CutPrefix(at, "/dev/shm/"); ok && w != nil {
		return w.Shm + "/" + rest
	}
	return at
}

// openInMachinesProc opens what is about the jail's processes, or harmless.
func (c *Call) openInMachinesProc(p *Place, flags int) error {
	pid, ours := procOwner(p.Path)
	switch closed := " keys key-users kcore kmsg kpagecount kpageflags kpagecgroup timer_list vmallocinfo slabinfo "; {
	case !ours || pid > 0 && !c.isMember(pid) && pid != os.Getpid():
		return unix.ENOENT
	case pid == 0 && strings.Contains(closed, " "+path.Base(p.Path)+" "):
		return unix.EACCES
	case flags&writeFlags == 0:
		return c.openInProc(p, flags)
	case errors.Is(p.look(), unix.ENOENT):
		return unix.ENOENT
	}
	if caller, err := c.Process(); err != nil || pid != caller || strings.Contains(p.Path, "/net/") {
		return c.refuse(p, jail.Open, unix.EROFS)
	}
	return c.openInProc(p, flags)
}
