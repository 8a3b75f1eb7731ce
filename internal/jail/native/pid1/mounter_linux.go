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
	running   bool // it is complete, and the machine's is gone
	workspace string
	live      map[string]placed
	handles   map[uint64]int  // by mount ID, for those that can move or be moved
	extra     map[uint64]bool // mounts that we made besides the live ones
	pins      map[string]pinned
	views     map[string]bool // the slots that hold pins
	piles     map[string]*pile
	revoked   []seal // buried mounts that are not yet read-only
	sealErr   error  // a seal's failure, until it is reported

	planned []jail.Mount // when the piles were last collected
	stacked int          // trees since then
	mounts  int          // in the namespace, after the last change
}

// placed is a mount as it was made.
type placed struct {
	jail.Mount
	id      identity
	backing string // an Empty directory's name in the store
	filler  bool   // as in node
	// guard is the ID of an empty mount beneath this one, in a real tree. It
	// keeps that tree's files from showing when this mount is moved away.
	guard     uint64
	hidesOurs bool // older mounts of ours lie beneath the guard
}

// hiddenFile is the store's file that nobody can open.
const hiddenFile = "hidden"

func newMounter(self string) (*mounter, error) {
	m := &mounter{
		self: self, live: make(map[string]placed), handles: make(map[uint64]int), extra: make(map[uint64]bool),
		pins: make(map[string]pinned), views: make(map[string]bool), piles: make(map[string]*pile),
	}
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
	if !m.running {
		m.planned = plan.Mounts
		return m.buildRoot(complete(plan, m.self))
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
	err = m.pin(plan.Pins)
	m.running = true
	if err != nil {
		return err
	}
	table, err := readMountTable()
	if err != nil {
		return err
	}
	return m.audit(top, table)
}
