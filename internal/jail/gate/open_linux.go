package gate

import (
	"encoding/binary"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

const (
	tmpFile       = unix.O_TMPFILE &^ unix.O_DIRECTORY
	resolveCached = 0x20
	// knownFlags are those that openat does not ignore.
	knownFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_NOCTTY | unix.O_TRUNC | unix.O_APPEND | unix.O_NONBLOCK |
		unix.O_SYNC | unix.O_ASYNC | unix.O_DIRECT | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_NOATIME | unix.O_CLOEXEC | tmpFile
)

func itoa(n int) string { return strconv.Itoa(n) }

func (c *Call) openat(a argument, flags, mode int) error {
	return c.open(a, flags&knownFlags, uint32(mode)&0o7777, 0)
}

func (c *Call) openat2() error {
	var how [unix.SizeofOpenHow]byte
	if c.Args[3] != uint64(len(how)) || c.Read(c.Args[2], how[:]) != nil {
		return Continue
	}
	order := binary.NativeEndian
	flags, mode, resolve := order.Uint64(how[:]), order.Uint64(how[8:]), order.Uint64(how[16:])
	if flags&writeFlags == 0 || flags&unix.O_PATH != 0 {
		return Continue
	}
	// With no path, the kernel checks the rest and does nothing.
	if _, err := unix.Openat2(-1, "", &unix.OpenHow{Flags: flags, Mode: mode, Resolve: resolve}); errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EAGAIN) {
		return err
	}
	return c.open(c.at(0), int(flags)&knownFlags, uint32(mode), resolve&^resolveCached)
}

// errChanged says that a link has taken the place of what was looked at.
var errChanged = errors.New("changed")

func (c *Call) open(a argument, flags int, mode uint32, resolve uint64) error {
	at, err := c.Text(a.address)
	if err != nil {
		return err
	}
	if at == "/dev/null" && forWriting(flags) {
		return Continue
	}
	exclusive := flags&(unix.O_CREAT|unix.O_EXCL) == unix.O_CREAT|unix.O_EXCL
	_, name, slash := split(at)
	follow := !exclusive && flags&unix.O_NOFOLLOW == 0 || name == ".."
	if slash && name != ".." {
		follow = flags&unix.O_CREAT == 0
	}
	for range maxLinks {
		p, err := (&walk{Call: c, resolve: resolve}).from(a.dir, at, follow)
		if errors.Is(err, unix.ENOENT) && flags&unix.O_CREAT != 0 {
			c.reportUnreachable(a.dir, at, jail.Open)
		}
		if err != nil {
			return err
		}
		if !follow && !exclusive {
			_ = p.look() // opening it meets the same error
		}
		err = c.openPlace(&p, flags, mode, resolve&unix.RESOLVE_NO_XDEV)
		if !errors.Is(err, errChanged) {
			return err
		} else if !follow {
			break
		}
	}
	return unix.ELOOP
}

// forWriting reports whether Landlock takes an open for a write.
func forWriting(flags int) bool {
	access := flags & unix.O_ACCMODE
	return access == unix.O_WRONLY || access == unix.O_RDWR
}

func (c *Call) openPlace(p *Place, flags int, mode uint32, resolve uint64) error {
	device := p.kind == unix.S_IFCHR || p.kind == unix.S_IFBLK
	switch {
	case c.wall != nil && (p.proc || p.Path == "/proc"):
		return c.openInMachinesProc(p, flags)
	case c.wall != nil && device:
		return c.openDevice(p, flags)
	}
	if forWriting(flags) && (p.proc || device && (p.Path == "" || slices.ContainsFunc(c.direct, func(dir string) bool { return within(p.Path, dir) }))) {
		return Continue
	}
	w := &write{change: jail.Open, create: flags&unix.O_CREAT != 0, mode: mode}
	w.exclusive = w.create && flags&unix.O_EXCL != 0
	if p.kind != 0 && p.kind != unix.S_IFDIR && !w.exclusive && !p.slash && !forWriting(flags) {
		flags &^= unix.O_CREAT // it only reads, and must not make the file if that goes away now
	}
	var err error
	switch {
	case p.proc:
		return c.openInProc(p, flags)
	case p.Dir < 0 && (c.alreadyOpen(p, flags) || p.Path == "" && p.kind == unix.S_IFIFO):
	case p.kind == unix.S_IFIFO && !w.exclusive && c.match(p).action == jail.Protect: // as on a read-only mount
	case flags&writeFlags == 0 || device:
		err = c.admitRead(p)
	default:
		err = c.admit(p, w)
	}
	switch {
	case errors.Is(err, errDone):
		return c.openOther(flags, "/dev/null")
	case errors.Is(err, errHiddenDirectory):
		if c.wall != nil {
			return c.openOther(flags, c.wall.Empty)
		}
		return c.openOther(flags, jail.EmptyPath)
	case err != nil:
		return err
	case w.copied:
		flags &^= unix.O_CREAT | unix.O_EXCL
	case w.onlyNew:
		flags |= unix.O_EXCL | unix.O_CREAT
	case device && c.isOwnTerminal(p):
		return c.openTerminal(flags)
	}
	fd, err := c.perform(p, flags, mode, resolve)
	if err != nil {
		return c.outcome(p, jail.Open, err)
	}
	if w.verdict.action == jail.Lock {
		c.noteLock(p, fd)
	}
	return c.Give(fd, flags&unix.O_CLOEXEC != 0, flags&unix.O_ACCMODE == unix.O_RDONLY && p.kind != unix.S_IFIFO)
}

// perform opens a place, and follows no link but our own to its handle.
func (c *Call) perform(p *Place, flags int, mode uint32, resolve uint64) (fd int, err error) {
	dir, name := p.Dir, p.last()
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC | unix.O_NOCTTY), Resolve: resolve | unix.RESOLVE_NO_SYMLINKS}
	if dir < 0 {
		p.Name = itoa(p.file)
		dir, name, how.Resolve = c.fds, p.last(), 0
		how.Flags &^= unix.O_NOFOLLOW
	}
	waits := p.kind == unix.S_IFIFO || p.kind == unix.S_IFCHR || p.kind == unix.S_IFBLK
	if waits && flags&unix.O_EXCL == 0 && !p.slash {
		how.Flags &^= unix.O_CREAT
	}
	open := func() error {
		fd, err = c.keep(unix.Openat2(dir, name, &how))
		return err
	}
	switch {
	case how.Flags&(unix.O_CREAT|tmpFile) != 0:
		how.Mode = uint64(mode)
		err = c.creating(open)
	case waits && flags&unix.O_NONBLOCK == 0:
		err = c.Blocking(open)
	default:
		_ = open()
	}
	if errors.Is(err, unix.ELOOP) {
		return -1, errChanged
	}
	return fd, err
}

// openOther gives the caller a file of the jail's in place of the one that it named.
func (c *Call) openOther(flags int, at string) error {
	fd, err := c.keep(unix.Open(at, flags&(unix.O_ACCMODE|unix.O_NONBLOCK)|unix.O_NOCTTY|unix.O_CLOEXEC, 0))
	if err != nil {
		return unix.EACCES
	}
	return c.Give(fd, flags&unix.O_CLOEXEC != 0, true)
}

// errHiddenDirectory has a directory look empty, as a cover would.
var errHiddenDirectory = errors.New("hidden directory")

func (c *Call) admitRead(p *Place) error {
	if !c.reads {
		return nil
	}
	v := c.match(p)
	if v.index {
		c.ask(jail.Question{Topic: jail.IndexRead, Path: p.Path}, patience)
	}
	if p.Path != "" && v.action != jail.Hide || p.Path == "/" {
		return nil
	}
	if err := p.look(); err != nil {
		return err
	} else if p.Path == "" {
		return unix.EACCES
	} else if p.kind == unix.S_IFDIR && v.shows() {
		return errHiddenDirectory
	}
	return v.unreadable()
}

// openInProc opens a file in a procfs for reading. The kernel would let us into
// all of the supervisor, where a command sees only what ps shows.
func (c *Call) openInProc(p *Place, flags int) error {
	if !c.reads && flags&writeFlags == 0 {
		return Continue
	}
	pid, ours := procOwner(p.Path)
	name := path.Base(p.Path)
	caller, err := c.Process()
	if err != nil {
		return err
	}
	Forking.RLock()
	defer Forking.RUnlock()
	_, notNumber := strconv.Atoi(name)
	public := strings.Contains(" stat statm status cmdline comm cgroup limits mounts mountinfo task ", " "+name+" ") ||
		notNumber == nil && (path.Dir(p.Path) == "/proc" || path.Base(path.Dir(p.Path)) == "task")
	if !ours || pid > 0 && c.foreign(pid) && !public || name == "mem" && pid != caller {
		return unix.EACCES
	}
	fd, err := c.perform(p, flags&^(unix.O_CREAT|unix.O_TRUNC), 0, 0)
	if err != nil {
		return err
	}
	return c.Give(fd, flags&unix.O_CLOEXEC != 0, true)
}

// isOwnTerminal reports whether a place is /dev/tty, which is another device
// for each process.
func (c *Call) isOwnTerminal(p *Place) bool {
	dir, name := p.Dir, p.Name
	if dir < 0 {
		dir, name = p.file, ""
	}
	st, err := examine(dir, name)
	return err == nil && st.Rdev_major == 5 && st.Rdev_minor == 0
}

func (c *Call) openTerminal(flags int) error {
	const ttyField, ptsMajor = 4, 136
	stat := c.readAt(c.proc, c.entry("stat"))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) > ttyField {
		if device, _ := strconv.ParseUint(fields[ttyField], 10, 64); unix.Major(device) == ptsMajor {
			return c.openOther(flags, "/dev/pts/"+itoa(int(unix.Minor(device))))
		}
	}
	return unix.ENXIO
}

func (c *Call) truncate() error {
	size := int64(c.Args[1])
	if size < 0 {
		return unix.EINVAL
	}
	p, err := c.find(c.here(0), true)
	if err != nil {
		return err
	}
	if p.Dir >= 0 || !c.alreadyOpen(&p, unix.O_WRONLY) {
		err = c.admit(&p, &write{change: jail.Open})
	}
	if errors.Is(err, errDone) {
		return unix.EROFS
	} else if err != nil {
		return err
	}
	file, err := c.handleAt(&p)
	if err != nil {
		return err
	}
	var limit unix.Rlimit
	if unix.Prlimit(int(c.TID), unix.RLIMIT_FSIZE, nil, &limit) == nil && uint64(size) > limit.Cur {
		return unix.EFBIG
	}
	return c.outcome(&p, jail.Open, unix.Truncate(ownPath(file), size))
}

// handleAt returns a handle on what is at a place, be it a link.
func (c *Call) handleAt(p *Place) (int, error) {
	if p.Dir < 0 {
		return p.file, nil
	}
	return c.openPath(p.Dir, p.last(), unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS)
}

// ownPath returns a path that leads to a handle's very file, and no further.
func ownPath(fd int) string { return "/proc/thread-self/fd/" + itoa(fd) }
