package pid1

import (
	"errors"
	"fmt"
	"maps"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// Grants are refused past these limits, so that a revoke always has room.
const (
	maxUnsealed = 128
	maxMounts   = 50_000 // half of the kernel's default
)

func (m *mounter) checkRoom(n *node) error {
	switch {
	case n.Kind != jail.Writable || n.filler || n.Mount == m.live[n.Path].Mount:
		return nil
	case len(m.revoked) >= maxUnsealed:
		return fmt.Errorf("mount %s: too many removed directories still have files open for writing; end the commands that hold them, or restart the sandbox", n.Path)
	case m.mounts >= maxMounts:
		return fmt.Errorf("mount %s: the sandbox has reached its limit of %d mounts; remove a directory, or restart it", n.Path, maxMounts)
	}
	return nil
}

// replace stacks a new tree on a node's path, moves the old mounts that are
// still right onto their copies in it, and revokes the rest.
func (m *mounter) replace(n *node, dir int) error {
	if err := m.checkRoom(n); err != nil {
		return err
	}
	kept := m.findKept(n)
	replaced := func(at string) bool {
		for _, k := range kept {
			if within(at, k.Path) {
				return false
			}
		}
		return within(at, n.Path)
	}
	old, err := m.openBuried(n.Path, replaced)
	defer old.close()
	if err != nil {
		return fmt.Errorf("find the mounts in %s: %w", n.Path, err)
	}
	made, failure := m.stack(n.withoutFillers(n.parent), dir, old)
	if failure != nil {
		revokes := n.Kind == jail.Empty || n.Kind != jail.Writable && old.was.Kind == jail.Writable
		if !revokes {
			return failure
		}
		// An empty directory needs no disk space and no file of the machine's.
		if made, err = m.stack(emptied(n, kept), dir, old); err != nil {
			return errors.Join(failure, err)
		}
	}
	errs := []error{failure}
	for _, k := range kept {
		errs = append(errs, m.carry(k.Path, made[k.Path], old))
	}
	errs = append(errs, m.revoke(old))
	pile := old.takePile()
	m.forget(replaced)
	maps.DeleteFunc(made, func(at string, _ placed) bool { return !replaced(at) })
	maps.Copy(m.live, made)
	if pile != nil {
		m.piles[n.Path] = pile
	}
	if failure != nil { // whatever can be made, one path at a time
		kept = []*node{{Mount: m.live[n.Path].Mount, children: n.children, links: n.links}}
	}
	for _, k := range kept {
		if dir, held := m.handles[m.live[k.Path].id.mount]; held {
			errs = append(errs, m.reconcile(k, dir))
		}
	}
	return errors.Join(errs...)
}

// findKept returns the outermost mounts below a node that are to be carried
// into its new tree.
func (m *mounter) findKept(top *node) (kept []*node) {
	top.walk(func(n *node) bool {
		old := m.live[n.Path]
		keep := n != top && !n.filler && m.movable(n.Mount) && old.Mount == n.Mount && m.current(old)
		if keep {
			kept = append(kept, n)
		}
		return !keep
	})
	return kept
}

// emptied returns a tree for a node's path with nothing but room for the kept.
func emptied(n *node, kept []*node) *node {
	empty := &node{Mount: jail.Mount{Path: n.Path, Kind: jail.Empty, File: n.File}, parent: n.parent, filler: n.filler}
	for _, k := range kept {
		empty.children = append(empty.children, &node{Mount: jail.Mount{Path: k.Path, Kind: jail.Empty}, parent: empty})
	}
	return empty
}

// carry moves a live mount onto its copy in a new tree.
func (m *mounter) carry(at string, twin placed, old *buried) error {
	p := m.live[at]
	m.extra[twin.id.mount] = true
	bottom, err := m.openPlaced(twin)
	if err != nil {
		return fmt.Errorf("move %s: %w", at, err)
	}
	if err := moveOnto(m.handles[p.id.mount], bottom); err != nil {
		unix.Close(bottom)
		return fmt.Errorf("move %s: %w", at, err)
	}
	err = old.addPile(m.piles[at], jail.Enclosing(m.live, at))
	m.dropPile(at)
	m.piles[at] = &pile{bottom: bottom, size: 1}
	p.guard, p.hidesOurs = twin.guard, false
	m.live[at] = p
	return err
}

// stack builds a node's tree in the stage, and moves it to the node's path.
func (m *mounter) stack(n *node, dir int, old *buried) (_ map[string]placed, err error) {
	m.stacked++
	target := old.top
	if target < 0 {
		if err := m.makeMountPoint(n, old.parent, dir); err != nil {
			return nil, err
		}
		if target, err = open(dir, n.rel()); err != nil {
			return nil, fmt.Errorf("mount %s: %w", n.Path, err)
		}
		defer unix.Close(target)
	}
	slot, err := m.newSlot(n.File)
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", n.Path, err)
	}
	defer func() { _ = m.discard(slot) }() // with a half-built tree, if any; no command can reach it
	made := make(map[string]placed)
	guarded := old.parent.Kind.Real() && old.was.guard == 0 && (old.top >= 0 || m.movable(n.Mount))
	if err := m.place(n, unix.AT_FDCWD, slot, guarded, made); err != nil {
		return nil, err
	}
	p := made[n.Path]
	lowest := p.id.mount
	if guarded {
		lowest, p.hidesOurs = p.guard, old.count > 0
	} else {
		p.guard, p.hidesOurs = old.was.guard, old.was.hidesOurs
	}
	made[n.Path] = p
	if n.Kind != jail.Writable && n.File { // see needsHandle
		defer m.closeHandle(p.id.mount)
	}
	if err := moveOnto(m.handles[lowest], target); err != nil {
		return nil, fmt.Errorf("mount %s: %w", n.Path, err)
	}
	return made, nil
}
