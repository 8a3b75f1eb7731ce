package gate

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// maxContent bounds a file that is renamed onto a held one.
const maxContent = 4 << 20

func (c *Call) rename(source, target argument, flags int) error {
	const exchange, noReplace = unix.RENAME_EXCHANGE, unix.RENAME_NOREPLACE
	if flags&^(exchange|noReplace|unix.RENAME_WHITEOUT) != 0 || flags&exchange != 0 && flags != exchange {
		return unix.EINVAL
	}
	from, err := c.find(source, false)
	if err != nil {
		return err
	}
	to, err := c.findNew(target, jail.Relink)
	if err != nil {
		return err
	}
	perform := func() error { return unix.Renameat2(from.Dir, from.last(), to.Dir, to.last(), uint(flags)) }
	if from.dots() || to.dots() {
		return perform()
	}
	if err := from.look(); err != nil {
		here, _ := examine(from.Dir, "")
		if there, _ := examine(to.Dir, ""); here.Mnt_id != there.Mnt_id { // the kernel says this first
			return unix.EXDEV
		}
		return err
	}
	into := &write{change: jail.Relink, create: flags != exchange, exclusive: flags&noReplace != 0}
	if v, err := c.judge(&to); err != nil {
		return err
	} else if v.action == jail.Hold && v.root == to.Path && flags&^noReplace == 0 {
		return c.replaceHeld(&from, &to, into)
	}
	out := &write{change: jail.Relink}
	if err := c.admit(&from, out); err != nil {
		return err
	}
	if err := c.admit(&to, into); err != nil {
		return err
	}
	a, b := &out.verdict, &into.verdict
	if a.pinned || b.pinned && to.look() == nil {
		return c.refuse(&from, jail.Relink, unix.EBUSY)
	}
	if a.within(b) && b.within(a) && !a.onTheWay() && !b.onTheWay() {
		c.shape.RLock()
		err = perform()
		c.shape.RUnlock()
		return c.outcome(&to, jail.Relink, err)
	}
	// Other rules apply below one name than below the other, so only a plain
	// file can move. Nothing may take its place between the look and the move.
	c.shape.Lock()
	err = movable(&from, a, b)
	if err == nil && flags == exchange {
		err = movable(&to, b, a)
	}
	if err == nil {
		err = perform()
	}
	c.shape.Unlock()
	if errors.Is(err, unix.EBUSY) {
		c.report(from.Path, jail.Relink)
	}
	return c.outcome(&to, jail.Relink, err)
}

// movable says why what is at a place cannot go from one verdict to the other.
// EXDEV has mv copy a directory, and each file in it is then judged by itself.
func movable(p *Place, from, to *verdict) error {
	switch err := p.look(); {
	case err != nil:
		return err
	case p.kind == unix.S_IFDIR && from.onTheWay():
		return unix.EBUSY
	case p.kind == unix.S_IFDIR, p.kind == unix.S_IFLNK && to.onTheWay():
		return unix.EXDEV
	}
	return nil
}

// replaceHeld renames a file onto a held one. That is a mount point, or is
// about to be, so usher gets the content.
func (c *Call) replaceHeld(from, to *Place, w *write) error {
	v, err := c.judge(from)
	if err != nil {
		return err
	}
	lock := v.action == jail.Lock && c.ownsLock(from)
	if v.action != jail.Allow && !lock {
		return c.refuse(from, jail.Relink, unix.EROFS)
	} else if from.kind != unix.S_IFREG {
		return unix.EXDEV
	}
	fd, err := unix.Openat(from.Dir, from.last(), unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), from.Name)
	defer f.Close()
	st, err := examine(fd, "")
	if err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return unix.EXDEV
	}
	content, err := io.ReadAll(io.LimitReader(f, maxContent+1))
	if err != nil {
		return err
	} else if len(content) > maxContent {
		return unix.EFBIG
	}
	w.change, w.content, w.mode = jail.Replace, string(content), uint32(st.Mode)
	switch err := c.admit(to, w); {
	case err == nil: // the rules have just changed
		return unix.EBUSY
	case !errors.Is(err, errDone):
		return err
	case lock:
		return c.unlock(from)
	}
	return unix.Unlinkat(from.Dir, from.Name, 0)
}
