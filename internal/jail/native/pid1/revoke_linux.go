package pid1

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// A covered mount is out of sight, but not out of reach for a command that is
// still in it. So what was writable there is made read-only.

// A seal is a covered mount that is to become read-only.
type seal struct {
	fd    int
	flags uint // AT_RECURSIVE, unless the new tree is stacked on this very mount
}

// covered holds the mounts that a new tree is about to cover.
type covered struct {
	top    int // the one at the tree's own path, or -1
	was    placed
	deeper []seal
}

func (m *mounter) openCovered(at string, replaced func(string) bool) covered {
	var c covered
	c.top, c.was = m.openLive(unix.AT_FDCWD, at, at)
	for path, old := range m.live {
		if old.Kind == jail.Writable && path != at && replaced(path) {
			if fd, _ := m.openLive(unix.AT_FDCWD, path, path); fd >= 0 {
				c.deeper = append(c.deeper, seal{fd, unix.AT_RECURSIVE})
			}
		}
	}
	return c
}

func (c covered) close() {
	if c.top >= 0 {
		unix.Close(c.top)
	}
	for _, s := range c.deeper {
		unix.Close(s.fd)
	}
}

// revoke takes over the covered mounts, once the ones to keep have moved out.
func (m *mounter) revoke(c covered) error {
	m.revoked = append(m.revoked, c.deeper...)
	if c.top < 0 {
		return nil
	}
	if !c.was.Kind.Real() {
		return unix.Close(c.top)
	}
	m.revoked = append(m.revoked, seal{fd: c.top})
	table, err := readMountTable()
	for _, entry := range table {
		if entry.Parent == c.was.id.mount && len(entry.Path) > len(c.was.Path) {
			if fd, err := open(c.top, below(c.was.Path, entry.Path)); err == nil {
				m.revoked = append(m.revoked, seal{fd, unix.AT_RECURSIVE})
			}
		}
	}
	return err
}

// sealRevoked reports whether to try again: the kernel refuses for as long as
// a file in the mount is open for writing.
func (m *mounter) sealRevoked() (pending bool) {
	m.revoked = slices.DeleteFunc(m.revoked, func(s seal) bool {
		err := unix.MountSetattr(s.fd, "", unix.AT_EMPTY_PATH|s.flags, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if errors.Is(err, unix.EBUSY) {
			return false
		}
		unix.Close(s.fd)
		return true
	})
	return len(m.revoked) > 0
}
