package pid1

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"
)

// stagePath is where trees are kept out of every command's reach: while they
// are built, while they pin a path, and before they are discarded.
const stagePath = "/dev/.usher/stage"

// newSlot makes a mount point in the stage, and returns its path.
func (m *mounter) newSlot(file bool) (string, error) {
	name, mode := m.nextName(), uint32(unix.S_IFDIR)
	if file {
		mode = unix.S_IFREG
	}
	return stagePath + "/" + name, ensure(m.store, m.live[stagePath].backing+"/"+name, mode)
}

// stage moves a tree to a new slot, and returns that.
func (m *mounter) stage(tree int) (string, error) {
	id, err := identify(tree)
	if err != nil {
		return "", err
	}
	slot, err := m.newSlot(id.kind != unix.S_IFDIR)
	if err != nil {
		return "", err
	}
	if err := attach(tree, unix.AT_FDCWD, slot); err != nil {
		return "", errors.Join(err, m.discard(slot))
	}
	m.extra[id.mount] = true
	return slot, nil
}

// discard deletes a slot, which detaches the tree on it in one piece. The
// kernel allows that only from a namespace in which it is no mount point.
func (m *mounter) discard(slot string) error {
	if err := enter(m.machine); err != nil {
		return err
	}
	err := removeAll(m.store, m.live[stagePath].backing+"/"+path.Base(slot))
	return errors.Join(err, enter(m.jail))
}
