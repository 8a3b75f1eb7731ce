package gate

import (
	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

const cwd = unix.AT_FDCWD

// An argument is a path as a call names it.
type argument struct {
	dir     int
	address uint64
}

// at returns the path that starts at argument i, with its directory.
func (c *Call) at(i int) argument { return argument{c.Int(i), c.Args[i+1]} }

// here returns the path in argument i, for the calls that take no directory.
func (c *Call) here(i int) argument { return argument{cwd, c.Args[i]} }

// handlersFor returns the gate's handler for each call that it takes.
func handlersFor(n *jail.Names) map[uint32]Handler {
	h := map[uint32]Handler{
		unix.SYS_OPENAT:    func(c *Call) error { return c.openat(c.at(0), c.Int(2), c.Int(3)) },
		unix.SYS_OPENAT2:   (*Call).openat2,
		unix.SYS_TRUNCATE:  (*Call).truncate,
		unix.SYS_MKDIRAT:   func(c *Call) error { return c.mkdir(c.at(0), c.Int(2)) },
		unix.SYS_MKNODAT:   func(c *Call) error { return c.mknod(c.at(0), c.Int(2), c.Int(3)) },
		unix.SYS_UNLINKAT:  func(c *Call) error { return c.unlink(c.at(0), c.Int(2)) },
		unix.SYS_SYMLINKAT: func(c *Call) error { return c.symlink(c.Args[0], c.at(1)) },
		unix.SYS_LINKAT:    func(c *Call) error { return c.link(c.at(0), c.at(2), c.Int(4)) },
		sysRenameat:        func(c *Call) error { return c.rename(c.at(0), c.at(2), 0) },
		unix.SYS_RENAMEAT2: func(c *Call) error { return c.rename(c.at(0), c.at(2), c.Int(4)) },
		unix.SYS_BIND:      (*Call).bind,
		unix.SYS_UMASK:     (*Call).noteUmask,
	}
	if n.Reads {
		h[unix.SYS_CONNECT] = (*Call).connect
	}
	if n.Attributes {
		addAttributeHandlers(h)
	}
	addOldHandlers(h, n.Attributes)
	if n.Wall != nil {
		addWallHandlers(h)
	}
	return h
}

func addAttributeHandlers(h map[uint32]Handler) {
	const link = unix.AT_SYMLINK_NOFOLLOW
	h[unix.SYS_FCHMOD] = func(c *Call) error { return c.setOn(c.Int(0), c.chmod(1)) }
	h[unix.SYS_FCHMODAT] = func(c *Call) error { return c.set(c.at(0), 0, c.chmod(2)) }
	h[unix.SYS_FCHMODAT2] = func(c *Call) error { return c.set(c.at(0), c.Int(3), c.chmod(2)) }
	h[unix.SYS_FCHOWN] = func(c *Call) error { return c.setOn(c.Int(0), c.chown(1)) }
	h[unix.SYS_FCHOWNAT] = func(c *Call) error { return c.set(c.at(0), c.Int(4), c.chown(2)) }
	h[unix.SYS_UTIMENSAT] = func(c *Call) error { return c.setTimes(c.at(0), c.Int(3), c.Args[2], nanoseconds) }
	h[unix.SYS_SETXATTR] = func(c *Call) error { return c.set(c.here(0), 0, c.setxattr) }
	h[unix.SYS_LSETXATTR] = func(c *Call) error { return c.set(c.here(0), link, c.setxattr) }
	h[unix.SYS_FSETXATTR] = func(c *Call) error { return c.setOn(c.Int(0), c.setxattr) }
	h[unix.SYS_REMOVEXATTR] = func(c *Call) error { return c.set(c.here(0), 0, c.removexattr) }
	h[unix.SYS_LREMOVEXATTR] = func(c *Call) error { return c.set(c.here(0), link, c.removexattr) }
	h[unix.SYS_FREMOVEXATTR] = func(c *Call) error { return c.setOn(c.Int(0), c.removexattr) }
}
