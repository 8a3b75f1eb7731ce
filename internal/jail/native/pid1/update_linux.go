package pid1

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// A running jail is changed only by stacking. What differs from the plan is
// built whole in the stage and moved on top in one step, so a granted tree is
// never seen without its covers. Unmounting would strip the covers from a
// tree in which a command still has its working directory.

func (m *mounter) update(plan jail.Plan) error {
	top := nest(plan, slices.Collect(maps.Keys(m.live)))
	if top.Mount != m.live["/"].Mount {
		return errors.New("access to / cannot change in a running sandbox; grant a directory below it")
	}
	top.walk(func(n *node) bool {
		if n.filler {
			n.File = m.live[n.Path].File
		}
		return true
	})
	// Go on after a failure, so that one bad path cannot hold up a revoke.
	err := errors.Join(m.pin(plan.Pins), m.reconcile(top, m.root))
	m.sealRevoked()
	return err
}

// reconcile mends what lies in a node whose own mount, dir, is right.
func (m *mounter) reconcile(n *node, dir int) error {
	errs := []error{m.makeLinks(n, m.live[n.Path], dir)}
	for _, child := range n.children {
		fd, old := m.openLive(dir, child.rel(), child.Path)
		switch {
		case fd >= 0 && old.Mount == child.Mount && m.current(old):
			errs = append(errs, m.reconcile(child, fd))
		case fd < 0 && child.filler: // its mount point was removed outside
			delete(m.live, child.Path)
			for _, orphan := range child.children {
				orphan.parent = n
			}
			errs = append(errs, m.reconcile(&node{Mount: n.Mount, children: child.children}, dir))
		default:
			errs = append(errs, m.replace(child, dir))
		}
		if fd >= 0 {
			unix.Close(fd)
		}
	}
	return errors.Join(errs...)
}

// openLive returns a handle on the mount that we made for a path, or -1 if
// something else is there now.
func (m *mounter) openLive(dir int, rel, at string) (int, placed) {
	old, ok := m.live[at]
	if !ok {
		return -1, old
	}
	fd, err := open(dir, rel)
	if err != nil {
		return -1, old
	}
	if id, err := identify(fd); err != nil || id != old.id {
		unix.Close(fd)
		return -1, old
	}
	return fd, old
}

// current reports whether a mount still shows what its source path names.
func (m *mounter) current(p placed) bool {
	if p.Source == "" || p.Path == jail.SelfPath {
		return true
	}
	id, err := m.identifyReal(p.Source)
	return err == nil && id.file == p.id.file
}

// replace stacks a new tree on a node's path, then moves the old mounts that
// are still right onto their copies in it.
func (m *mounter) replace(n *node, dir int) error {
	if err := m.dropDeleted(n, dir); err != nil {
		return fmt.Errorf("unmount %s: %w", n.Path, err)
	}
	kept := make(map[*node]int)
	n.walk(func(d *node) bool {
		d.children = slices.DeleteFunc(d.children, func(c *node) bool {
			return c.filler && len(c.children) == 0 && m.live[c.Path].Mount != c.Mount
		})
		if d == n || !m.movable(d.Mount) || m.live[d.Path].Mount != d.Mount || !m.current(m.live[d.Path]) {
			return true
		}
		fd, _ := m.openLive(unix.AT_FDCWD, d.Path, d.Path)
		if fd >= 0 {
			kept[d] = fd
		}
		return fd < 0
	})
	replaced := func(at string) bool {
		for d := range kept {
			if within(at, d.Path) {
				return false
			}
		}
		return within(at, n.Path)
	}
	defer func() {
		for _, fd := range kept {
			unix.Close(fd)
		}
	}()
	covered := m.openCovered(n.Path, replaced)
	made, err := m.stack(n, dir)
	if err != nil {
		covered.close()
		return err
	}
	maps.DeleteFunc(m.live, func(at string, _ placed) bool { return replaced(at) })
	maps.DeleteFunc(made, func(at string, _ placed) bool { return !replaced(at) })
	maps.Copy(m.live, made)
	var errs []error
	for d, fd := range kept {
		if err := attach(fd, unix.AT_FDCWD, d.Path); err != nil {
			errs = append(errs, fmt.Errorf("move %s: %w", d.Path, err))
		} else {
			errs = append(errs, m.reconcile(d, fd))
		}
	}
	return errors.Join(append(errs, m.revoke(covered))...)
}

// dropDeleted unmounts a grant whose file was deleted or replaced outside, as
// nothing can be stacked on that. No cover is lost with it.
func (m *mounter) dropDeleted(n *node, dir int) error {
	fd, old := m.openLive(dir, n.rel(), n.Path)
	if fd < 0 {
		return nil
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if n.parent.Kind.Real() || m.current(old) || unix.Fstat(fd, &st) != nil || !old.File && st.Nlink > 0 {
		return nil
	}
	parent, err := open(dir, path.Dir(n.rel())+"/.")
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	if err := unix.Fchdir(parent); err != nil {
		return err
	}
	return unix.Unmount(path.Base(n.Path), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
}

func (m *mounter) stack(n *node, dir int) (map[string]placed, error) {
	if err := m.makeMountPoint(n, m.live[n.parent.Path], dir); err != nil {
		return nil, err
	}
	made := make(map[string]placed)
	for range m.copies(n) {
		tree, err := m.create(n, made)
		if err != nil {
			return nil, err
		}
		defer unix.Close(tree)
		if _, err = m.stage(tree, n.File); err == nil {
			err = m.fill(n, tree, made)
		}
		if err == nil {
			err = attach(tree, dir, n.rel())
		}
		if err != nil {
			return nil, fmt.Errorf("mount %s: %w", n.Path, err)
		}
	}
	return made, nil
}
