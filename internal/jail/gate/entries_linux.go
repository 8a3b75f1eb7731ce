package gate

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// None of these calls follows a link in the last part of its path, and the
// kernel refuses them all for "." and "..".

// makeEntry admits a new name and has it made.
func (c *Call) makeEntry(p *Place, w *write, anyKind bool, create func() error) error {
	w.create, w.exclusive = true, true
	if p.dots() {
		return cmp.Or(p.look(), error(unix.EEXIST))
	}
	if err := c.admit(p, w); errors.Is(err, errDone) {
		return nil
	} else if err != nil {
		return err
	}
	if anyKind && w.verdict.onTheWay() {
		if err := c.natural(p, w); err != nil {
			return err
		}
		return c.refuse(p, w.change, unix.EPERM)
	}
	c.shape.RLock()
	err := create()
	c.shape.RUnlock()
	return c.outcome(p, w.change, err)
}

func (c *Call) mkdir(a argument, mode int) error {
	p, err := c.findNew(a, jail.MakeDir)
	if err != nil {
		return err
	}
	return c.makeEntry(&p, &write{change: jail.MakeDir, mode: uint32(mode)}, false, func() error {
		return c.creating(func() error { return unix.Mkdirat(p.Dir, p.last(), uint32(mode)) })
	})
}

func (c *Call) mknod(a argument, mode, device int) error {
	p, err := c.findNew(a, jail.Relink)
	if err != nil {
		return err
	}
	return c.makeEntry(&p, &write{change: jail.Relink}, false, func() error {
		return c.creating(func() error { return unix.Mknodat(p.Dir, p.last(), uint32(mode), device) })
	})
}

func (c *Call) symlink(address uint64, a argument) error {
	target, err := c.Text(address)
	if err != nil {
		return err
	} else if target == "" {
		return unix.ENOENT
	}
	p, err := c.findNew(a, jail.Relink)
	if err != nil {
		return err
	}
	return c.makeEntry(&p, &write{change: jail.Relink}, true, func() error { return unix.Symlinkat(target, p.Dir, p.last()) })
}

// findFile resolves the path of an existing file, as the flags of a call say.
func (c *Call) findFile(a argument, follow, emptyPath bool) (Place, error) {
	at, err := c.Text(a.address)
	if err != nil {
		return Place{}, err
	}
	if at == "" && emptyPath {
		return c.placeOfDescriptor(a.dir)
	}
	_, name, slash := split(at)
	return c.Find(a.dir, at, follow || slash || name == "..")
}

func (c *Call) placeOfDescriptor(fd int) (Place, error) {
	file, err := c.handleOn(fd)
	if err != nil {
		return Place{}, err
	}
	p, err := c.placeOf(file)
	p.fdinfo = c.entry("fdinfo/" + itoa(fd))
	return p, err
}

// link gives a file a second name, by which it could be read and written. So
// the first must allow both.
func (c *Call) link(source, target argument, flags int) error {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	from, err := c.findFile(source, flags&unix.AT_SYMLINK_FOLLOW != 0, flags&unix.AT_EMPTY_PATH != 0)
	if err != nil {
		return err
	}
	file, err := c.handleAt(&from)
	if err != nil {
		return err
	}
	st, err := examine(file, "")
	if err != nil {
		return err
	}
	to, err := c.findNew(target, jail.Relink)
	if err != nil {
		return err
	}
	v, err := c.judge(&from)
	if err != nil {
		return err
	}
	w := &write{change: jail.Relink}
	return c.makeEntry(&to, w, st.Mode&unix.S_IFMT == unix.S_IFLNK, func() error {
		// In a copy, the kernel refuses a link to the real file as cross-device.
		if v.action != jail.Allow && (v.action != jail.Hold || v.root != w.verdict.root) {
			return cmp.Or(c.natural(&to, w), error(unix.EXDEV))
		}
		return unix.Linkat(c.fds, itoa(file), to.Dir, to.last(), unix.AT_SYMLINK_FOLLOW)
	})
}

func (c *Call) unlink(a argument, flags int) error {
	if flags&^unix.AT_REMOVEDIR != 0 {
		return unix.EINVAL
	}
	at, err := c.Text(a.address)
	if err != nil {
		return err
	}
	p, err := c.Find(a.dir, at, false)
	if err != nil {
		return err
	}
	if p.dots() {
		return unix.Unlinkat(p.Dir, p.Name, flags)
	}
	// Go and others try both calls in turn, and only one is meant.
	if c.match(&p).action != jail.Allow && p.look() == nil {
		if isDir := p.kind == unix.S_IFDIR; isDir && flags == 0 {
			return unix.EISDIR
		} else if !isDir && flags != 0 {
			return unix.ENOTDIR
		}
	}
	w := &write{change: jail.Remove}
	switch err := c.admit(&p, w); {
	case errors.Is(err, errDone):
		return nil
	case err != nil:
		return err
	case w.verdict.action == jail.Lock:
		return c.unlock(&p)
	case w.verdict.pinned && p.look() == nil && (p.kind == unix.S_IFDIR) == (flags != 0):
		return c.refuse(&p, jail.Remove, unix.EBUSY)
	}
	return c.outcome(&p, jail.Remove, unix.Unlinkat(p.Dir, p.last(), flags))
}
