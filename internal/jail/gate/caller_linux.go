package gate

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A process is what a worker remembers of a thread that has called.
type process struct {
	dir    int // in /proc; it goes dead with the thread, whose number is then reused
	pid    int
	umask  int
	umasks uint32 // Gate.umasks, when that was read
	steady bool   // no change of the umask can have been under way
}

const maxRemembered = 16

// entry returns the path of a file about the caller, within /proc.
func (c *Call) entry(name string) string { return strconv.Itoa(int(c.TID)) + "/" + name }

// readAt returns the start of a small file, or "" if it cannot be read.
func (w *worker) readAt(dir int, name string) string {
	return readInto(w.buffer[:], dir, name)
}

func readInto(buffer []byte, dir int, name string) string {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, buffer)
	return string(buffer[:max(n, 0)])
}

// field returns a number from a file of "Name:\tvalue" lines.
func field(text, name string, base int) (uint64, bool) {
	_, rest, _ := strings.Cut(text, "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	n, err := strconv.ParseUint(value, base, 64)
	return n, err == nil
}

func (c *Call) process() (*process, error) {
	tid, umasks := int(c.TID), c.umasks.Load()
	p := c.processes[tid]
	if p != nil && p.steady && p.umasks == umasks && unix.Faccessat(p.dir, "stat", unix.F_OK, 0) == nil {
		return p, nil
	}
	for other, old := range c.processes {
		if other == tid || len(c.processes) > maxRemembered || unix.Faccessat(old.dir, "stat", unix.F_OK, 0) != nil {
			unix.Close(old.dir)
			delete(c.processes, other)
		}
	}
	dir, err := unix.Openat(c.proc, c.entry("."), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	status := c.readAt(dir, "status")
	pid, _ := field(status, "Tgid", 10)
	threads, _ := field(status, "Threads", 10)
	umask, found := field(status, "Umask", 8)
	if !found {
		unix.Close(dir)
		return nil, unix.EIO
	}
	p = &process{dir: dir, pid: int(pid), umask: int(umask), umasks: umasks}
	p.steady = threads == 1 || umasks == 0 || uint32(umask) == c.lastUmask.Load()
	c.processes[tid] = p
	return p, nil
}

// Process returns the ID of the caller's process.
func (c *Call) Process() (int, error) {
	p, err := c.process()
	if err != nil {
		return 0, err
	}
	return p.pid, nil
}

func (c *Call) noteUmask() error {
	c.lastUmask.Store(uint32(c.Args[0]) & 0o777)
	c.umasks.Add(1)
	return Continue
}

// creating runs a call under the caller's umask. The kernel applies that, as a
// directory's default ACL can take its place.
func (c *Call) creating(create func() error) error {
	p, err := c.process()
	if err != nil {
		return err
	}
	if !c.ownFS {
		Steady.Lock()
		defer Steady.Unlock()
		defer unix.Umask(unix.Umask(p.umask))
	} else if c.umask != p.umask {
		unix.Umask(p.umask)
		c.umask = p.umask
	}
	return create()
}

// handleOn returns a handle on the caller's directory, or on one of its files.
func (c *Call) handleOn(fd int) (int, error) {
	name := "cwd"
	if fd != cwd {
		name = "fd/" + strconv.Itoa(fd)
	}
	handle, err := c.keep(unix.Openat(c.proc, c.entry(name), unix.O_PATH|unix.O_CLOEXEC, 0))
	if errors.Is(err, unix.ENOENT) {
		return -1, unix.EBADF
	}
	return handle, err
}

// Descriptor returns a copy of one of the caller's, until the end of the call.
func (c *Call) Descriptor(fd int) (int, error) {
	pid, err := c.Process()
	if err != nil {
		return -1, err
	}
	pidfd, err := c.keep(unix.PidfdOpen(pid, 0))
	if err != nil {
		return -1, err
	}
	return c.keep(unix.PidfdGetfd(pidfd, fd, 0))
}

// alreadyOpen reports whether the descriptor that led to a place has the access
// that the flags ask for. Opening its file again then gives nothing new.
func (c *Call) alreadyOpen(p *Place, flags int) bool {
	if p.fdinfo == "" {
		return false
	}
	info := c.readAt(c.proc, p.fdinfo)
	held, _ := field(info, "flags", 8)
	mount, _ := field(info, "mnt_id", 10)
	inode, found := field(info, "ino", 10)
	st, err := examine(p.file, "")
	if !found || err != nil || st.Mnt_id != mount || st.Ino != inode || held&unix.O_PATH != 0 {
		return false
	}
	access := int(held) & unix.O_ACCMODE
	if access == unix.O_RDONLY {
		return flags&writeFlags == 0
	}
	return access == unix.O_RDWR || access == unix.O_WRONLY && flags&unix.O_ACCMODE == unix.O_WRONLY
}

// describe returns the caller's name and the start of its command line.
func (c *Call) describe() (program string, args []string) {
	line := readInto(c.buffer[:1024], c.proc, c.entry("cmdline"))
	name := c.entry("comm")
	if pid, err := c.Process(); err == nil { // threads have names of their own
		name = strconv.Itoa(pid) + "/comm"
	}
	return strings.TrimSuffix(c.readAt(c.proc, name), "\n"), strings.Split(strings.TrimSuffix(line, "\x00"), "\x00")
}
