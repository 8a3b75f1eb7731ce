package gate

import "golang.org/x/sys/unix"

const sysOpen, sysAccess, sysRenameat = unix.SYS_OPEN, unix.SYS_ACCESS, unix.SYS_RENAMEAT

// addOldHandlers adds the calls that newer architectures do without.
func addOldHandlers(h map[uint32]Handler, attributes bool) {
	h[unix.SYS_OPEN] = func(c *Call) error { return c.openat(c.here(0), c.Int(1), c.Int(2)) }
	h[unix.SYS_CREAT] = func(c *Call) error { return c.openat(c.here(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, c.Int(1)) }
	h[unix.SYS_MKDIR] = func(c *Call) error { return c.mkdir(c.here(0), c.Int(1)) }
	h[unix.SYS_MKNOD] = func(c *Call) error { return c.mknod(c.here(0), c.Int(1), c.Int(2)) }
	h[unix.SYS_UNLINK] = func(c *Call) error { return c.unlink(c.here(0), 0) }
	h[unix.SYS_RMDIR] = func(c *Call) error { return c.unlink(c.here(0), unix.AT_REMOVEDIR) }
	h[unix.SYS_SYMLINK] = func(c *Call) error { return c.symlink(c.Args[0], c.here(1)) }
	h[unix.SYS_LINK] = func(c *Call) error { return c.link(c.here(0), c.here(1), 0) }
	h[unix.SYS_RENAME] = func(c *Call) error { return c.rename(c.here(0), c.here(1), 0) }
	if !attributes {
		return
	}
	h[unix.SYS_CHMOD] = func(c *Call) error { return c.set(c.here(0), 0, c.chmod(1)) }
	h[unix.SYS_CHOWN] = func(c *Call) error { return c.set(c.here(0), 0, c.chown(1)) }
	h[unix.SYS_LCHOWN] = func(c *Call) error { return c.set(c.here(0), unix.AT_SYMLINK_NOFOLLOW, c.chown(1)) }
	h[unix.SYS_UTIME] = func(c *Call) error { return c.setTimes(c.here(0), 0, c.Args[1], seconds) }
	h[unix.SYS_UTIMES] = func(c *Call) error { return c.setTimes(c.here(0), 0, c.Args[1], microseconds) }
	h[unix.SYS_FUTIMESAT] = func(c *Call) error { return c.setTimes(c.at(0), 0, c.Args[2], microseconds) }
}
