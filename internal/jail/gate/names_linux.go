package gate

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// A mount is what the gate has learnt of one.
type mount struct {
	id             uint64
	proc, writable bool
	// placed says that it is where the kernel's names for its files say. Those of
	// a mount that was taken away, or never was the jail's, mean nothing here.
	placed bool
}

// nameOf returns the path by which the rules know a handle's file, or "" if it
// has none. A path that was opened without links or ".." is known already.
func (c *Call) nameOf(fd int, known string, directory bool) (string, mount, error) {
	st, err := examine(fd, "")
	if err != nil {
		return "", mount{}, err
	}
	isDir := st.Mode&unix.S_IFMT == unix.S_IFDIR
	if directory && !isDir {
		return "", mount{}, unix.ENOTDIR
	}
	learnt := &c.rules.Load().mounts
	value, seen := learnt.Load(st.Mnt_id)
	m, _ := value.(mount)
	if !seen {
		var fs unix.Statfs_t
		if err := unix.Fstatfs(fd, &fs); err != nil {
			return "", m, err
		}
		m.id, m.proc, m.writable = st.Mnt_id, fs.Type == unix.PROC_SUPER_MAGIC, fs.Flags&unix.ST_RDONLY == 0
	}
	name, placed := known, known != ""
	for try := 0; name == "" && try < 3; try++ { // a rename can come between the two looks
		if name, err = c.kernelName(fd, st, isDir); err != nil || m.placed {
			return name, m, err
		}
		var right bool
		if right, placed = c.leadsTo(name, st); !right {
			name = ""
		}
	}
	if placed && !seen {
		m.placed = true
		learnt.Store(st.Mnt_id, m)
	}
	return name, m, nil
}

func (c *Call) kernelName(fd int, st unix.Statx_t, isDir bool) (string, error) {
	name, err := c.readlink(c.fds, strconv.Itoa(fd))
	if errors.Is(err, unix.ENAMETOOLONG) && isDir {
		return c.deepName(fd)
	} else if err != nil || name[0] != '/' {
		return "", err
	}
	// A file can also be called so. Then its name still leads to it.
	if former, deleted := strings.CutSuffix(name, " (deleted)"); deleted {
		if there, err := examine(cwd, name); err != nil || !sameFile(there, st) || st.Nlink > 1 && !isDir {
			return former, nil //nolint:nilerr // the name leads nowhere, so the file is deleted
		}
	}
	return name, nil
}

// leadsTo reports whether a name is right for a file, and whether it also leads
// to the same mount. A deleted file is known by the directory that it was in.
func (c *Call) leadsTo(name string, st unix.Statx_t) (right, sameMount bool) {
	if st.Nlink == 0 {
		name = path.Dir(name)
	}
	dir, err := cwd, error(nil)
	for len(name) >= unix.PathMax && err == nil {
		cut := strings.LastIndexByte(name[:unix.PathMax-1], '/')
		dir, err = c.openPath(dir, name[:cut], 0, unix.RESOLVE_NO_SYMLINKS)
		name = name[cut+1:]
	}
	if err == nil {
		dir, err = c.openPath(dir, name, unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS)
	}
	if err != nil {
		return false, false
	}
	there, err := examine(dir, "")
	if st.Nlink == 0 {
		return err == nil && there.Mnt_id == st.Mnt_id, false
	}
	right = err == nil && sameFile(there, st)
	return right, right && there.Mnt_id == st.Mnt_id
}

// maxDepth bounds the directories that are climbed for a name.
const maxDepth = 1 << 14

// deepName names a directory whose path is too long for the kernel to tell, by
// looking for it in each parent.
func (c *Call) deepName(fd int) (string, error) {
	var parts []string
	dir, err := unix.Openat(fd, ".", unix.O_PATH|unix.O_CLOEXEC, 0)
	for err == nil {
		child := dir
		var part string
		if dir, err = unix.Openat(child, "..", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			part, err = c.nameIn(dir, child)
		}
		unix.Close(child)
		if err != nil {
			break
		}
		parts = append(parts, part)
		top, tooLong := c.readlink(c.fds, strconv.Itoa(dir))
		if tooLong == nil || len(parts) > maxDepth {
			unix.Close(dir)
			slices.Reverse(parts)
			return path.Join(top, strings.Join(parts, "/")), tooLong
		}
	}
	if dir >= 0 {
		unix.Close(dir)
	}
	return "", err
}

func (c *Call) nameIn(dir, child int) (string, error) {
	want, err := examine(child, "")
	for err == nil {
		var n int
		if n, err = unix.ReadDirent(dir, c.buffer[:]); n <= 0 {
			break
		}
		_, _, names := unix.ParseDirent(c.buffer[:n], -1, nil)
		for _, name := range names {
			if st, err := examine(dir, name); err == nil && sameFile(st, want) {
				return name, nil
			}
		}
	}
	return "", unix.ENOENT
}

// isOwnMount reports whether a mount is that of one of the sandbox's own directories.
func (r *rules) isOwnMount(id uint64) bool {
	if _, known := r.own.Load(id); known {
		return true
	}
	for _, rule := range r.Rules {
		if rule.Action != jail.Own {
			continue
		}
		if st, err := examine(cwd, rule.Path); err == nil && st.Mnt_id == id {
			r.own.Store(id, true)
			return true
		}
	}
	return false
}
