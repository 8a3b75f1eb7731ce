package pid1

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// A running jail is changed by stacking. What differs from the plan is built
// whole in the stage and moved on top in one step, so a granted tree is never
// seen without its covers.

func (m *mounter) update(plan jail.Plan) error {
	if plan.Mounts[0] != m.live["/"].Mount {
		return errors.New("access to / cannot change in a running sandbox; grant a directory below it")
	}
	if err := enter(m.machine); err != nil {
		return err
	}
	plan = plan.Existing(lookUp)
	if err := enter(m.jail); err != nil {
		return err
	}
	// Each step runs even if one before it failed, so that one bad path cannot
	// hold up a revoke.
	errs := []error{m.restoreDisplaced(), m.collectPiles(plan)}
	top := nest(complete(plan, m.self), slices.Collect(maps.Keys(m.live)))
	top.walk(func(n *node) bool {
		if n.filler {
			n.File = m.live[n.Path].File
		}
		return true
	})
	errs = append(errs, m.pin(plan.Pins), m.reconcile(top, m.root))
	m.sealRevoked()
	errs = append(errs, m.sealErr, m.unpinAllBut(plan.Pins))
	m.sealErr = nil
	table, err := readMountTable()
	if err == nil {
		err = m.freeUnused(table)
	}
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	return m.audit(top, table)
}

// lookUp says what has become of a planned file, in the current namespace.
func lookUp(at string, file bool) jail.Fate {
	id, err := identifyAt(unix.AT_FDCWD, at)
	switch {
	case isMissing(err) || id.kind == unix.S_IFLNK:
		return jail.Gone
	case err == nil && file == (id.kind == unix.S_IFDIR):
		return jail.OtherKind
	default:
		return jail.Unchanged
	}
}

// reconcile updates what lies in a node whose own mount, dir, is right.
func (m *mounter) reconcile(n *node, dir int) error {
	errs := []error{m.makeLinks(n, m.live[n.Path], dir)}
	for _, child := range n.children {
		child.parent = n
		errs = append(errs, m.reconcileChild(child, dir))
	}
	return errors.Join(errs...)
}

func (m *mounter) reconcileChild(n *node, dir int) error {
	old := m.live[n.Path]
	fd, err := m.openLive(n.Path)
	switch {
	case errors.Is(err, errNotMounted) && n.filler: // its mount point was removed outside
		m.forgetOne(n.Path)
		return m.reconcile(&node{Mount: n.parent.Mount, children: n.children}, dir)
	case errors.Is(err, errNotMounted):
		m.forgetOne(n.Path)
		return m.replace(n, dir)
	case err != nil:
		return fmt.Errorf("find the mount at %s: %w", n.Path, err)
	}
	defer unix.Close(fd)
	if old.Mount == n.Mount && m.current(old) {
		old.filler = n.filler
		m.live[n.Path] = old
		return m.reconcile(n, fd)
	}
	if !n.parent.Kind.Real() && (old.File != n.File || !m.current(old) && (old.File || isDeleted(fd))) {
		// Nothing can be stacked on a deleted file, or on one of the other kind.
		return errors.Join(m.evict(n.Path), m.replace(n, dir))
	}
	return m.replace(n, dir)
}

var errNotMounted = errors.New("the mount is no longer there")

// openLive returns a new handle on the mount that we made for a path.
func (m *mounter) openLive(at string) (int, error) {
	p, ok := m.live[at]
	if !ok {
		return -1, errNotMounted
	}
	return m.openPlaced(p)
}

func (m *mounter) openPlaced(p placed) (int, error) {
	if handle, held := m.handles[p.id.mount]; held {
		return duplicate(handle)
	}
	return openMount(p)
}

// openMount returns a handle on a mount, if that is what its path leads to.
func openMount(p placed) (int, error) {
	fd, err := open(unix.AT_FDCWD, p.Path)
	if isMissing(err) {
		return -1, errNotMounted
	} else if err != nil {
		return -1, err
	}
	id, err := identify(fd)
	if err == nil && id == p.id {
		return fd, nil
	}
	unix.Close(fd)
	if err == nil {
		err = errNotMounted
	}
	return -1, err
}

// current reports whether a mount still shows what its source path names.
func (m *mounter) current(p placed) bool {
	if p.Source == "" || p.Path == jail.SelfPath {
		return true
	}
	id, err := m.identifyReal(p.Source)
	return err == nil && id.file == p.id.file
}

// forgetOne strikes a mount from the live ones. It may still exist, out of sight.
func (m *mounter) forgetOne(at string) {
	if p, ok := m.live[at]; ok {
		m.extra[p.id.mount] = true
		m.dropPile(at)
		delete(m.live, at)
	}
}

func (m *mounter) forget(matches func(at string) bool) {
	for at := range m.live {
		if matches(at) {
			m.forgetOne(at)
		}
	}
}

// restoreDisplaced finds the mounts that are no longer at their paths, as when
// a command has renamed the parent of a mount point in the private home. Left
// there, they would escape a revoke.
func (m *mounter) restoreDisplaced() error {
	var errs []error
	for _, at := range slices.Sorted(maps.Keys(m.live)) {
		p := m.live[at]
		if _, held := m.handles[p.id.mount]; !held || p.Path == "" {
			continue
		}
		fd, err := openMount(p)
		switch {
		case err == nil:
			unix.Close(fd)
		case !errors.Is(err, errNotMounted):
			errs = append(errs, fmt.Errorf("find the mount at %s: %w", at, err))
		case jail.Enclosing(m.live, at).Kind.Real() && p.Kind != jail.Writable:
			m.forgetOne(at) // a cover goes on covering what was renamed
		case !m.moveBack(p):
			errs = append(errs, m.evict(at))
		}
	}
	return errors.Join(errs...)
}

// moveBack returns a mount in a private directory to its path, if it can.
func (m *mounter) moveBack(p placed) bool {
	parent := jail.Enclosing(m.live, p.Path)
	if !parent.Kind.Private() {
		return false
	}
	lowest := m.handles[p.id.mount]
	if pile := m.piles[p.Path]; pile != nil && pile.bottom >= 0 {
		lowest = pile.bottom
	}
	n, dir := &node{Mount: p.Mount, parent: &node{Mount: parent.Mount}}, m.handles[parent.id.mount]
	return m.makeMountPoint(n, parent, dir) == nil && attach(lowest, dir, n.rel()) == nil
}
