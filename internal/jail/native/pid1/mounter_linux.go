package pid1

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// A mounter builds the jail's root and keeps it matching the latest plan. It
// moves between two mount namespaces: the jail's, and a copy of the machine's.
type mounter struct {
	jail, machine int // the namespaces
	self          string
	store         int // a file system of our own, behind every empty directory
	serial        int // names things in the store

	root      int  // the jail's root
	pivoted   bool // it is complete, and the machine's is gone
	workspace string
	live      map[string]placed
	pins      map[string]pinned
	revoked   []seal          // covered mounts that are not yet read-only
	extra     map[uint64]bool // mounts that we made besides the live ones
}

// placed is a mount as it was made.
type placed struct {
	jail.Mount
	id      identity
	backing string // an Empty directory's name in the store
}

// hiddenFile is the store's file that nobody can open.
const hiddenFile = "hidden"

func newMounter(self string) (*mounter, error) {
	m := &mounter{self: self, live: make(map[string]placed), pins: make(map[string]pinned), extra: make(map[uint64]bool)}
	namespace := func(fd *int) func() error {
		return func() (err error) {
			*fd, err = unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
			return err
		}
	}
	for _, step := range []struct {
		what string
		do   func() error
	}{
		{"isolate a thread", func() error { return unix.Unshare(unix.CLONE_FILES | unix.CLONE_FS) }},
		{"open the mount namespace", namespace(&m.jail)},
		// The copy still receives the machine's new mounts, so they can be granted.
		{"copy the mount namespace", func() error { return unix.Unshare(unix.CLONE_NEWNS) }},
		{"open the copy", namespace(&m.machine)},
		{"prepare a file system", m.makeStore},
		{"enter the mount namespace", func() error { return enter(m.jail) }},
		{"make mounts private", func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") }},
		// What every jail has can be made while usher is still working on the plan.
		{"make /dev and /proc", func() error {
			return m.begin(nest(complete(jail.Plan{Mounts: []jail.Mount{{Path: "/", Kind: jail.Empty}}}, self), nil))
		}},
	} {
		if err := step.do(); errors.Is(err, unix.ENOSYS) {
			return nil, fmt.Errorf("%s: it needs Linux 5.12 or later", step.what)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", step.what, err)
		}
	}
	return m, nil
}

func (m *mounter) makeStore() (err error) {
	unix.Umask(0) // this thread's alone
	if m.store, err = fresh("tmpfs", inert, "mode", "0755"); err != nil {
		return err
	}
	if err := restrict(m.store, inert); err != nil { // the newest call that we need
		return err
	}
	// Only what is attached can be cloned, and /proc is never a source.
	if err := attach(m.store, unix.AT_FDCWD, "/proc"); err != nil {
		return err
	}
	return unix.Mknodat(m.store, hiddenFile, unix.S_IFREG, 0)
}

func (m *mounter) nextName() string {
	m.serial++
	return strconv.Itoa(m.serial)
}

func (m *mounter) apply(plan jail.Plan) error {
	m.workspace = plan.Workspace
	if plan = complete(plan, m.self); !m.pivoted {
		return m.buildRoot(plan)
	}
	return m.update(plan)
}

// begin builds a tree that is to become the root.
func (m *mounter) begin(top *node) (err error) {
	clear(m.live)
	if m.root, err = m.create(top, m.live); err != nil {
		return err
	}
	// Sources come from the other namespace, so any directory here will do.
	if err := attach(m.root, unix.AT_FDCWD, "/dev"); err != nil {
		return fmt.Errorf("mount the root: %w", err)
	}
	return m.fill(top, m.root, m.live)
}

// finish adds to a begun tree whatever it lacks.
func (m *mounter) finish(n *node, dir int) error {
	rest := node{Mount: n.Mount, links: n.links}
	for _, child := range n.children {
		if _, made := m.live[child.Path]; !made {
			rest.children = append(rest.children, child)
		} else if slices.ContainsFunc(child.children, func(c *node) bool { return m.live[c.Path].Path == "" }) {
			fd, err := open(dir, child.rel())
			if err != nil {
				return err
			}
			defer unix.Close(fd)
			if err := m.finish(child, fd); err != nil {
				return err
			}
		}
	}
	return m.fill(&rest, dir, m.live)
}

func (m *mounter) buildRoot(plan jail.Plan) (err error) {
	top := nest(plan, nil)
	if top.Mount == m.live["/"].Mount {
		err = m.finish(top, m.root)
	} else {
		unix.Close(m.root)
		err = m.begin(top)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(unix.Fchdir(m.root), unix.PivotRoot(".", ".")); err != nil {
		return &jail.UnavailableError{Cause: "change the root directory: " + err.Error()}
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("drop the machine's root: %w", err)
	}
	m.pivoted = true
	if err := m.pin(plan.Pins); err != nil {
		return err
	}
	return m.audit(top)
}

// create returns the unattached mount for a node, and records it in made.
func (m *mounter) create(n *node, made map[string]placed) (int, error) {
	p := placed{Mount: n.Mount}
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
	if under, twice := made[n.Path]; twice {
		m.extra[under.id.mount] = true
	}
	made[n.Path] = p
	return tree, nil
}

func (m *mounter) source(p *placed) (int, error) {
	switch p.Kind {
	case jail.Writable, jail.Home:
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
		for range m.copies(child) {
			tree, err := m.create(child, made)
			if err != nil {
				return err
			}
			if err = attach(tree, dir, child.rel()); err != nil {
				err = fmt.Errorf("mount %s: %w", child.Path, err)
			} else {
				err = m.fill(child, tree, made)
			}
			unix.Close(tree)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// movable reports whether a mount is carried along when the tree around it is
// replaced, so that commands working in it keep their directory.
func (m *mounter) movable(mount jail.Mount) bool {
	return !mount.File && (mount.Kind == jail.Writable || mount.Kind.Private() || mount.Path == m.workspace)
}

// copies says how many times to mount a node. Moving one out of a real tree
// must not bare what it covered, so a second copy stays beneath it.
func (m *mounter) copies(n *node) int {
	if m.movable(n.Mount) && n.parent.Kind.Real() {
		return 2
	}
	return 1
}
