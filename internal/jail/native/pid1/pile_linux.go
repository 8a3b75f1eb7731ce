package pid1

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/mountinfo"
)

// Stacking leaves old mounts behind. Unmounting them would strip the covers
// from a tree that a command is still in. So they are moved to the stage and
// sealed, and then their mount point is deleted: the kernel detaches such a
// tree in one piece, and frees it when the last command has left.

// A pile is the old mounts beneath a live one.
type pile struct {
	bottom int   // the lowest that can be moved, which carries those on it, or -1
	beside []int // those that were mounted deeper in the same parent
	size   int
}

func (p *pile) addBeside(fds ...int) error {
	for _, fd := range fds {
		if fd < 0 {
			continue
		}
		fd, err := duplicate(fd)
		if err != nil {
			return err
		}
		p.beside = append(p.beside, fd)
	}
	return nil
}

func (p *pile) close() {
	unix.Close(p.bottom)
	for _, fd := range p.beside {
		unix.Close(fd)
	}
}

func (m *mounter) dropPile(at string) {
	if p := m.piles[at]; p != nil {
		p.close()
		delete(m.piles, at)
	}
}

const (
	// maxPile is how many mounts may lie under a tree that is in use. Taking
	// them away hides that tree for an instant, so it is done seldom.
	maxPile = 64
	// maxStacked is how many trees may be stacked under one and the same plan.
	maxStacked = 16
)

// collectPiles takes away what earlier changes left. The latest change's stays
// in place until the next, so that usher can name the commands that are in it.
func (m *mounter) collectPiles(plan jail.Plan) error {
	if slices.Equal(plan.Mounts, m.planned) && m.stacked < maxStacked {
		return nil
	}
	m.planned, m.stacked = plan.Mounts, 0
	occupied := make(map[string]bool)
	for at := range m.live {
		occupied[jail.Enclosing(m.live, at).Path] = true
	}
	var errs []error
	for at, p := range m.live {
		canBare := p.guard != 0 && !p.hidesOurs || !jail.Enclosing(m.live, at).Kind.Real()
		if p.filler && p.Kind != jail.Writable && !occupied[at] && canBare {
			errs = append(errs, m.removeFiller(p))
		} else if pile := m.piles[at]; pile != nil && pile.size > maxPile {
			errs = append(errs, m.flatten(at, pile))
		}
	}
	m.sealRevoked()
	return errors.Join(errs...)
}

// removeFiller takes away all that is mounted at a path which the plan has no
// more use for, and the mount point too if that is in the store.
func (m *mounter) removeFiller(p placed) error {
	if p.guard != 0 {
		m.forgetOne(p.Path)
		return m.retire(m.handles[p.guard], p.Path)
	}
	parent := jail.Enclosing(m.live, p.Path)
	if err := m.evict(p.Path); err != nil || parent.backing == "" {
		return err
	}
	rel := below(parent.Path, p.Path)
	err := removeAll(m.store, parent.backing+"/"+rel)
	for rel = path.Dir(rel); rel != "."; rel = path.Dir(rel) {
		if unix.Unlinkat(m.store, parent.backing+"/"+rel, unix.AT_REMOVEDIR) != nil {
			break // it leads to another mount
		}
	}
	return err
}

// flatten takes a pile out from under its live mount.
func (m *mounter) flatten(at string, p *pile) error {
	defer m.dropPile(at)
	err := m.retireAll(p.beside, at)
	if err != nil || p.bottom < 0 {
		return err
	}
	top, err := m.openLive(at)
	if err != nil {
		return nil // reconcile deals with a mount that is gone
	}
	defer unix.Close(top)
	if err := m.retire(p.bottom, at); err != nil {
		return err
	}
	if attach(top, unix.AT_FDCWD, at) != nil { // it goes with the pile, and is made anew
		m.forget(func(inner string) bool { return within(inner, at) })
	}
	return nil
}

// evict takes away a live mount with all that is in and beneath it.
func (m *mounter) evict(at string) error {
	top, err := m.openLive(at)
	if err == nil {
		defer unix.Close(top)
	}
	if err == nil && m.live[at].File && isDeleted(top) {
		// The kernel will not move it, and a file has no covers to lose.
		err = unix.Unmount(at, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	} else if err == nil {
		lowest := []int{top}
		if p := m.piles[at]; p != nil && p.bottom >= 0 {
			lowest = append([]int{p.bottom}, p.beside...)
		} else if p != nil {
			lowest = append(lowest, p.beside...)
		}
		err = m.retireAll(lowest, at)
	}
	if err != nil && !errors.Is(err, errNotMounted) {
		return err
	}
	m.forget(func(inner string) bool { return within(inner, at) })
	return nil
}

func (m *mounter) retireAll(trees []int, at string) (err error) {
	for _, tree := range trees {
		err = errors.Join(err, m.retire(tree, at))
	}
	return err
}

// retire moves a tree to the stage, to be sealed and then discarded.
func (m *mounter) retire(tree int, at string) error {
	fd, err := duplicate(tree)
	if err != nil {
		return fmt.Errorf("unmount %s: %w", at, err)
	}
	slot, err := m.stage(tree)
	// EINVAL and ENOENT mean that it is detached already. The seal says if that matters.
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		unix.Close(fd)
		return fmt.Errorf("unmount %s: %w", at, err)
	}
	m.revoked = append(m.revoked, seal{fd: fd, path: at, flags: unix.AT_RECURSIVE, slot: slot})
	return nil
}

// freeUnused lets go of the handles, records and directories in the store
// that belonged to mounts which are gone.
func (m *mounter) freeUnused(table map[uint64]mountinfo.Entry) error {
	m.mounts = len(table)
	wanted := make(map[uint64]bool)
	for _, p := range m.live {
		wanted[p.id.mount], wanted[p.guard] = true, true
	}
	for id := range m.handles {
		if !wanted[id] {
			m.closeHandle(id)
		}
	}
	for id := range m.extra {
		if _, listed := table[id]; !listed {
			delete(m.extra, id)
		}
	}
	shown := map[string]bool{hiddenFile: true}
	store := table[m.live[stagePath].id.mount].Device
	for _, entry := range table {
		if entry.Device == store {
			shown[strings.TrimPrefix(entry.Root, "/")] = true
		}
	}
	names, err := list(m.store, ".")
	for _, name := range names {
		if store != "" && !shown[name] {
			err = errors.Join(err, removeAll(m.store, name))
		}
	}
	return err
}
