package pid1

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// create returns the unattached mount for a node, and records it in made.
func (m *mounter) create(n *node, made map[string]placed) (int, error) {
	p := placed{Mount: n.Mount, filler: n.filler}
	tree, err := m.source(&p)
	if err != nil {
		if n.Kind == procKind || n.Kind == ptsKind {
			return -1, &jail.UnavailableError{Cause: err.Error()}
		}
		return -1, fmt.Errorf("mount %s: %w", n.Path, err)
	}
	p.id, err = identify(tree)
	if err != nil || p.id.kind == unix.S_IFLNK || (p.id.kind != unix.S_IFDIR) != n.File {
		unix.Close(tree)
		return -1, fmt.Errorf("mount %s: it changed while the sandbox was being set up", n.Path)
	}
	delete(m.extra, p.id.mount) // the kernel reuses IDs
	made[n.Path] = p
	return tree, nil
}

func (m *mounter) source(p *placed) (int, error) {
	switch p.Kind {
	case jail.Writable, jail.Home, jail.Copy:
		return m.borrow(unix.AT_FDCWD, p.Source, inert)
	case jail.ReadOnly:
		return m.borrow(unix.AT_FDCWD, p.Source, readOnly)
	case jail.Device: // read-only stops chmod, not use
		return m.borrow(unix.AT_FDCWD, p.Source, readOnly&^unix.MOUNT_ATTR_NODEV)
	case jail.Temp:
		return fresh("tmpfs", inert, "mode", "1777")
	case ptsKind:
		return fresh("devpts", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC, "ptmxmode", "0666", "mode", "0620")
	case procKind:
		return newProc()
	}
	if p.File {
		return m.borrow(m.store, hiddenFile, readOnly)
	}
	mode := uint32(0o755)
	if p.Kind == stageKind {
		mode = 0
	}
	p.backing = m.nextName()
	if err := unix.Mkdirat(m.store, p.backing, mode); err != nil {
		return -1, err
	}
	return m.borrow(m.store, p.backing, readOnly)
}

// borrow clones a tree from the machine's namespace.
func (m *mounter) borrow(dir int, path string, attributes uint64) (int, error) {
	if err := enter(m.machine); err != nil {
		return -1, err
	}
	tree, err := clone(dir, path, attributes)
	return tree, errors.Join(err, enter(m.jail))
}

// fill makes everything that lies in a node, whose attached mount is dir.
func (m *mounter) fill(n *node, dir int, made map[string]placed) error {
	if n.Kind == procKind {
		return m.maskProc(dir)
	}
	if err := m.makeLinks(n, made[n.Path], dir); err != nil {
		return err
	}
	for _, child := range n.children {
		if err := m.makeMountPoint(child, made[n.Path], dir); err != nil {
			return err
		}
		guarded := n.Kind.Real() && m.movable(child.Mount)
		if err := m.place(child, dir, child.rel(), guarded, made); err != nil {
			return err
		}
	}
	return nil
}

// place mounts a node with all that lies in it at a path, on a guard if asked.
func (m *mounter) place(n *node, dir int, at string, guarded bool, made map[string]placed) error {
	var guard uint64
	if guarded {
		empty := &node{Mount: jail.Mount{Path: n.Path, Kind: jail.Empty, File: n.File}}
		if err := m.place(empty, dir, at, false, made); err != nil {
			return err
		}
		guard = made[n.Path].id.mount
		m.extra[guard] = true
	}
	tree, err := m.create(n, made)
	if err != nil {
		return err
	}
	p := made[n.Path]
	p.guard = guard
	made[n.Path] = p
	if dir == unix.AT_FDCWD || m.needsHandle(n) { // what is built in the stage will be moved
		m.handles[p.id.mount] = tree
	} else {
		defer unix.Close(tree)
	}
	if err := attach(tree, dir, at); err != nil {
		return fmt.Errorf("mount %s: %w", n.Path, err)
	}
	return m.fill(n, tree, made)
}

// movable reports whether a mount is carried along when the tree around it is
// replaced, so that commands working in it keep their directory.
func (m *mounter) movable(mount jail.Mount) bool {
	return !mount.File && (mount.Kind == jail.Writable || mount.Kind.Private() || mount.Path == m.workspace)
}

// needsHandle reports whether a mount must be found even when its path no
// longer leads to it. Covers can be thousands, and need no descriptor each.
func (m *mounter) needsHandle(n *node) bool {
	if n.parent == nil || n.Kind == jail.Writable || m.movable(n.Mount) { // a guard has no parent
		return true
	}
	return n.parent.Kind.Private() && (n.Kind != jail.Empty || !n.File)
}

func (m *mounter) closeHandle(id uint64) {
	unix.Close(m.handles[id])
	delete(m.handles, id)
}
