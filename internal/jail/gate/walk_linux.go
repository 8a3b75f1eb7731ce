package gate

import (
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// A Place is where a path leads: an entry of a directory, which need not exist,
// or a file that a link in /proc stands for. Its handles last as long as the call.
type Place struct {
	Dir  int    // -1 for such a file
	Name string // one part; "." and ".." only if the last link was not followed
	// Path is what the rules know it by. It is "" for what lies in no mount of
	// the jail's: a pipe, or a directory that has been taken away.
	Path string

	slash  bool   // the path ended in one
	kind   uint16 // the S_IFMT bits, once it has been looked at and exists
	mount         // of the directory
	file   int    // a handle, if Dir is -1
	fdinfo string // where /proc describes the descriptor that led to file
	magic  bool   // a link in /proc was on the way
}

// last returns the name as the caller ended it, for the kernel to judge.
func (p *Place) last() string {
	if p.slash {
		return p.Name + "/"
	}
	return p.Name
}

func (p *Place) dots() bool { return p.Name == "." || p.Name == ".." }

// look notes what kind of file is at the place.
func (p *Place) look() error {
	dir, name := p.Dir, p.Name
	if dir < 0 {
		dir, name = p.file, ""
	}
	st, err := examine(dir, name)
	p.kind = st.Mode & unix.S_IFMT
	return err
}

func examine(dir int, name string) (st unix.Statx_t, err error) {
	const wanted = unix.STATX_TYPE | unix.STATX_MODE | unix.STATX_NLINK | unix.STATX_INO | unix.STATX_MNT_ID
	err = unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC, wanted, &st)
	return st, err
}

func sameFile(a, b unix.Statx_t) bool {
	return a.Ino == b.Ino && a.Dev_major == b.Dev_major && a.Dev_minor == b.Dev_minor
}

// openPath returns a handle, until the end of the call.
func (c *Call) openPath(dir int, at string, flags int, resolve uint64) (int, error) {
	return c.keep(unix.Openat2(dir, at, &unix.OpenHow{Flags: uint64(flags | unix.O_PATH | unix.O_CLOEXEC), Resolve: resolve}))
}

// maxLinks is the kernel's bound on the links in one path.
const maxLinks = 40

// A walk resolves one path as the caller would. The kernel cannot do it all:
// to it, /proc/self is the supervisor.
type walk struct {
	*Call
	resolve uint64 // as in openat2
	links   int
	magic   bool
}

// Find resolves a path from one of the caller's directories.
func (c *Call) Find(dir int, at string, follow bool) (Place, error) {
	return (&walk{Call: c}).from(dir, at, follow)
}

func (c *Call) find(a argument, follow bool) (Place, error) {
	at, err := c.Text(a.address)
	if err != nil {
		return Place{}, err
	}
	return c.Find(a.dir, at, follow)
}

func (w *walk) from(dir int, at string, follow bool) (p Place, err error) {
	if at == "" {
		return p, unix.ENOENT
	}
	base, at := cwd, w.wall.redirect(at)
	if at[0] != '/' || w.resolve&unix.RESOLVE_IN_ROOT != 0 {
		if base, err = w.handleOn(dir); err != nil {
			return p, err
		}
	}
	p, err = w.find(base, at, follow)
	p.magic = w.magic
	return p, err
}

// split returns the directory and the last part of a path.
func split(at string) (dir, name string, slash bool) {
	trimmed := strings.TrimRight(at, "/")
	if trimmed == "" {
		return "/", ".", false
	}
	dir, name = path.Split(trimmed)
	return dir, name, len(trimmed) < len(at)
}

func (w *walk) find(base int, at string, follow bool) (Place, error) {
	for slash := false; ; {
		dir, name, ended := split(at)
		if slash = slash || ended; follow && name == ".." {
			dir, name = at, "."
		}
		p, err := w.placeIn(base, dir, name)
		if p.slash = slash; err != nil || !follow {
			return p, err
		}
		if err := p.look(); err != nil || p.kind != unix.S_IFLNK {
			return p, nil //nolint:nilerr // the call itself meets the same error
		}
		target, file, err := w.readLink(&p)
		switch {
		case err != nil:
			return p, err
		case file >= 0:
			return w.behindLink(&p, file)
		case w.resolve != 0 && target[0] != '/':
			at = dir + target // the limits of openat2 count from where the path began
		case w.resolve != 0:
			at = target
		default:
			base, at = p.Dir, target
		}
	}
}

// placeIn returns the place of a name in a directory.
func (w *walk) placeIn(base int, dir, name string) (p Place, err error) {
	p = Place{Dir: base, Name: name}
	known := ""
	switch {
	case dir == "":
	case w.resolve != 0:
		p.Dir, err = w.openPath(base, dir, unix.O_DIRECTORY, w.resolve|unix.RESOLVE_NO_MAGICLINKS)
	default:
		p.Dir, err = w.openPath(base, dir, unix.O_DIRECTORY, unix.RESOLVE_NO_SYMLINKS)
		if errors.Is(err, unix.ELOOP) {
			p.Dir, err = w.stepwise(base, dir)
		} else if dir[0] == '/' && !strings.Contains(dir, "..") {
			known = path.Clean(dir)
		}
	}
	if err != nil {
		return p, err
	}
	parent, m, err := w.nameOf(p.Dir, known, true)
	if p.mount = m; parent != "" {
		p.Path = path.Join(parent, name)
	}
	return p, err
}

// stepwise opens a directory one part at a time.
func (w *walk) stepwise(dir int, rest string) (_ int, err error) {
	mine := -1 // a long path must not use up our descriptors
	defer func() {
		if mine >= 0 {
			w.opened = append(w.opened, mine)
		}
	}()
	for rest != "" {
		name := "/"
		if rest[0] != '/' {
			name, rest, _ = strings.Cut(rest, "/")
		}
		rest = strings.TrimLeft(rest, "/")
		next, err := unix.Openat2(dir, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
		if err == nil {
			if mine >= 0 {
				unix.Close(mine)
			}
			dir, mine = next, next
			continue
		} else if !errors.Is(err, unix.ELOOP) {
			return -1, err
		}
		link, err := w.placeIn(dir, "", name)
		if err != nil {
			return -1, err
		}
		target, file, err := w.readLink(&link)
		if err != nil {
			return -1, err
		} else if file >= 0 {
			dir, target = file, "."
		}
		rest = target + "/" + rest
	}
	return dir, nil
}

// readLink returns a link's text, or for a magic link a handle on its file.
func (w *walk) readLink(p *Place) (target string, file int, err error) {
	if w.links++; w.links > maxLinks || w.resolve&unix.RESOLVE_NO_SYMLINKS != 0 {
		return "", -1, unix.ELOOP
	}
	if p.proc {
		return w.readProcLink(p)
	}
	if w.reads {
		if v := w.match(p); v.action == jail.Hide && v.ruled {
			return "", -1, unix.EACCES
		}
	}
	target, err = w.readlink(p.Dir, p.Name)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) { // it has just been replaced
		return p.Name, -1, nil
	}
	return target, -1, err
}

func (w *worker) readlink(dir int, name string) (string, error) {
	n, err := unix.Readlinkat(dir, name, w.buffer[:])
	if err == nil && n == 0 {
		err = unix.ENOENT
	}
	return string(w.buffer[:max(n, 0)]), err
}

func (w *walk) readProcLink(p *Place) (target string, file int, err error) {
	w.magic = true
	if p.Path == "/proc/self" || p.Path == "/proc/thread-self" {
		pid, err := w.Process()
		if target = strconv.Itoa(pid); p.Name != "self" {
			target += "/task/" + strconv.Itoa(int(w.TID))
		}
		return target, -1, err
	}
	pid, ours := procOwner(p.Path)
	switch {
	case !ours || pid > 0 && w.foreign(pid):
		return "", -1, unix.EACCES
	case pid == 0:
		target, err = w.readlink(p.Dir, p.Name)
		return target, -1, err
	case w.resolve&(unix.RESOLVE_BENEATH|unix.RESOLVE_IN_ROOT|unix.RESOLVE_NO_XDEV) != 0 && w.resolve&unix.RESOLVE_NO_MAGICLINKS == 0:
		return "", -1, unix.EXDEV
	case w.resolve&unix.RESOLVE_NO_MAGICLINKS != 0:
		return "", -1, unix.ELOOP
	}
	file, err = w.keep(unix.Openat(p.Dir, p.Name, unix.O_PATH|unix.O_CLOEXEC, 0))
	return "", file, err
}

// behindLink returns the place of the file that a magic link stands for.
func (w *walk) behindLink(link *Place, file int) (Place, error) {
	p, err := w.placeOf(file)
	if dir, fd := path.Split(link.Path); strings.HasSuffix(dir, "/fd/") {
		p.fdinfo = strings.TrimSuffix(dir, "/") + "info/" + fd
	}
	p.slash = link.slash
	return p, err
}

func (c *Call) placeOf(file int) (Place, error) {
	name, m, err := c.nameOf(file, "", false)
	p := Place{Dir: -1, Path: name, mount: m, file: file}
	if err != nil {
		return p, err
	}
	return p, p.look()
}

// procOwner returns the process that a path in a procfs is about, or 0. It
// reports false for any procfs but the jail's own, which numbers them otherwise.
func procOwner(at string) (pid int, ours bool) {
	rest, ours := strings.CutPrefix(at+"/", "/proc/")
	first, _, _ := strings.Cut(rest, "/")
	pid, _ = strconv.Atoi(first)
	return pid, ours
}

// foreign reports whether a process is one that the gate could look into and
// commands cannot. The supervisor's own threads are such.
func (c *Call) foreign(pid int) bool {
	return !errors.Is(unix.Tgkill(os.Getpid(), pid, 0), unix.ESRCH) || c.wall != nil && !c.isMember(pid)
}
