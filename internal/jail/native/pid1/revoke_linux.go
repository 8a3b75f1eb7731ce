package pid1

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// A buried mount is out of sight, but not out of reach for a command that is
// still in it. So what was writable there is sealed: made read-only.

// A seal is a mount that is to become read-only.
type seal struct {
	fd    int
	path  string // where commands saw it
	flags uint   // AT_RECURSIVE, unless a live tree is stacked on this very mount
	slot  string // its place in the stage, if it is to be discarded afterwards
}

// buried holds the mounts that a new tree is about to be stacked over.
type buried struct {
	path   string
	parent placed
	was    placed // the live mount at path, if any
	top    int    // a handle on it, or -1
	count  int
	seals  []seal
	pile   pile // what will lie beneath the new tree
}

func (m *mounter) openBuried(top string, replaced func(string) bool) (*buried, error) {
	b := &buried{path: top, parent: jail.Enclosing(m.live, top), top: -1, pile: pile{bottom: -1}}
	for at, p := range m.live {
		if !replaced(at) {
			continue
		}
		b.count++
		parent := jail.Enclosing(m.live, at)
		if at != top && p.Kind != jail.Writable && m.piles[at] == nil && !b.isBeside(parent) {
			continue
		}
		fd, err := m.openLive(at)
		switch {
		case errors.Is(err, errNotMounted):
			continue
		case err != nil:
			return b, err
		case at == top:
			b.top, b.was = fd, p
			err = b.addTop(m.piles[at])
		default:
			err = b.addDeeper(fd, p, m.piles[at], parent)
			unix.Close(fd)
		}
		if err != nil {
			return b, err
		}
	}
	return b, nil
}

// isBeside reports whether a buried mount with this parent stays behind when
// the pile is taken away, and can be taken itself without baring anything.
func (b *buried) isBeside(parent placed) bool {
	return parent.Path == b.parent.Path && !parent.Kind.Real()
}

func (b *buried) addTop(below *pile) (err error) {
	if b.parent.Kind.Real() && b.was.guard == 0 {
		return b.sealIfWritable(b.top, b.was, 0) // it stays for good, under the new guard
	}
	errs := []error{b.sealIfWritable(b.top, b.was, 0)}
	lowest := b.top
	if below != nil {
		b.pile.size = below.size
		errs = append(errs, b.pile.addBeside(below.beside...))
	}
	if below != nil && below.bottom >= 0 {
		lowest = below.bottom
		errs = append(errs, b.sealIfWritable(lowest, b.was, 0)) // it may be the top one's copy
	}
	b.pile.bottom, err = duplicate(lowest)
	return errors.Join(append(errs, err)...)
}

func (b *buried) addDeeper(fd int, p placed, below *pile, parent placed) error {
	err := errors.Join(b.sealIfWritable(fd, p, unix.AT_RECURSIVE), b.addPile(below, parent))
	if (below == nil || below.bottom < 0) && b.isBeside(parent) {
		err = errors.Join(err, b.pile.addBeside(fd))
	}
	return err
}

// addPile takes in what lies beneath a deeper mount, such as its writable copy.
func (b *buried) addPile(p *pile, parent placed) error {
	if p == nil {
		return nil
	}
	b.count += p.size
	var err error
	if p.bottom >= 0 {
		err = b.addSeal(p.bottom, b.path, unix.AT_RECURSIVE)
	}
	if b.isBeside(parent) {
		err = errors.Join(err, b.pile.addBeside(p.bottom), b.pile.addBeside(p.beside...))
	}
	return err
}

func (b *buried) sealIfWritable(fd int, p placed, flags uint) error {
	if p.Kind != jail.Writable {
		return nil
	}
	return b.addSeal(fd, p.Path, flags)
}

func (b *buried) addSeal(fd int, at string, flags uint) error {
	fd, err := duplicate(fd)
	if err == nil {
		b.seals = append(b.seals, seal{fd: fd, path: at, flags: flags})
	}
	return err
}

// takePile hands over what lies beneath the new tree, or nil if nothing does.
func (b *buried) takePile() *pile {
	p := b.pile
	if p.bottom < 0 && len(p.beside) == 0 {
		return nil
	}
	p.size += b.count
	b.pile = pile{bottom: -1}
	return &p
}

func (b *buried) close() {
	unix.Close(b.top)
	b.pile.close()
	for _, s := range b.seals {
		unix.Close(s.fd)
	}
}

// revoke has the buried mounts sealed, once the ones to keep have moved out.
func (m *mounter) revoke(b *buried) error {
	err := b.addSubmounts()
	m.revoked = append(m.revoked, b.seals...)
	b.seals = nil
	if err != nil {
		return fmt.Errorf("make %s read-only for the commands that are still in it: %w", b.path, err)
	}
	return nil
}

// addSubmounts adds the writable mounts that came inside the top one.
func (b *buried) addSubmounts() error {
	if b.was.Kind != jail.Writable {
		return nil
	}
	table, err := readMountTable()
	top := table[b.was.id.mount]
	errs := []error{err}
	for _, entry := range table {
		if entry.ReadOnly {
			continue
		}
		for range len(table) { // up to the mount that lies directly in the top one
			parent, listed := table[entry.Parent]
			if !listed || entry.Parent == top.ID {
				break
			}
			entry = parent
		}
		if entry.Parent != top.ID || len(entry.Path) <= len(top.Path) {
			continue
		}
		fd, err := open(b.top, below(top.Path, entry.Path))
		if err == nil {
			b.seals = append(b.seals, seal{fd: fd, path: entry.Path, flags: unix.AT_RECURSIVE})
		} else if !isMissing(err) && !errors.Is(err, unix.EACCES) { // then no command can reach it either
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// sealRevoked reports whether to try again: the kernel refuses for as long as
// a file in the mount is open for writing. Other failures go to m.sealErr.
func (m *mounter) sealRevoked() (pending bool) {
	m.revoked = slices.DeleteFunc(m.revoked, func(s seal) bool {
		err := unix.MountSetattr(s.fd, "", unix.AT_EMPTY_PATH|s.flags, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		switch {
		case errors.Is(err, unix.EBUSY):
			return false
		case err == nil && s.slot != "":
			err = m.discard(s.slot)
		case err != nil && (isReadOnly(s.fd) || isDeleted(s.fd)): // it was unmounted, and takes no write
			err = nil
		}
		unix.Close(s.fd)
		if err != nil {
			m.sealErr = fmt.Errorf("a command that is still in %s may be able to write there (%w); restart the sandbox", s.path, err)
		}
		return true
	})
	return len(m.revoked) > 0
}
