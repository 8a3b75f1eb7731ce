package pid1

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// The kernel refuses to rename or remove an entry that has a mount on it
// anywhere in the caller's namespace. So a pin is a mount on a second view of
// the entry, kept in the stage. A mount in plain sight would pin it too, but
// would make every rename into or out of that directory fail as cross-device.

type pinned struct {
	file  fileID // the machine's entry
	at    string // our mount on it
	mount uint64
}

func (m *mounter) pin(paths []string) error {
	views := make(map[string]string) // a parent directory's slot
	var errs []error
	for _, at := range paths {
		// A path may have gone since a running jail's plan was made.
		if err := m.pinOne(at, views); err != nil && (!m.running || !isMissing(err)) {
			errs = append(errs, fmt.Errorf("keep %s from being renamed: %w", at, err))
		}
	}
	return errors.Join(errs...)
}

func (m *mounter) pinOne(at string, views map[string]string) error {
	entry, err := m.identifyReal(at)
	if err != nil {
		return err
	}
	if old, ok := m.pins[at]; ok && old.file == entry.file {
		if id, err := identifyAt(unix.AT_FDCWD, old.at); err == nil && id.mount == old.mount {
			return nil
		}
	}
	parent := path.Dir(at)
	if views[parent] == "" {
		view, err := m.borrow(unix.AT_FDCWD, parent, readOnly)
		if err != nil {
			return err
		}
		defer unix.Close(view)
		if views[parent], err = m.stage(view); err != nil {
			return err
		}
		m.views[views[parent]] = true
	}
	source := hiddenFile
	if entry.kind == unix.S_IFDIR {
		source = "."
	}
	weight, err := m.borrow(m.store, source, readOnly)
	if err != nil {
		return err
	}
	defer unix.Close(weight)
	id, err := identify(weight)
	if err != nil {
		return err
	}
	p := pinned{file: entry.file, at: views[parent] + "/" + path.Base(at), mount: id.mount}
	m.pins[at] = p
	return attach(weight, unix.AT_FDCWD, p.at)
}

// unpinAllBut removes the other pins, except in trees that can still be written.
func (m *mounter) unpinAllBut(paths []string) (err error) {
	wanted := make(map[string]bool)
	for _, at := range paths {
		wanted[at] = true
	}
	used := make(map[string]bool)
	for at, p := range m.pins {
		if wanted[at] || slices.ContainsFunc(m.revoked, func(s seal) bool { return within(at, s.path) }) {
			used[path.Dir(p.at)] = true
			continue
		}
		delete(m.pins, at)
		if id, lookErr := identifyAt(unix.AT_FDCWD, p.at); lookErr == nil && id.mount == p.mount {
			err = errors.Join(err, unix.Unmount(p.at, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW))
		}
	}
	for view := range m.views {
		if !used[view] {
			delete(m.views, view)
			err = errors.Join(err, m.discard(view))
		}
	}
	return err
}

// identifyReal identifies the machine's own file at a path.
func (m *mounter) identifyReal(at string) (identity, error) {
	if err := enter(m.machine); err != nil {
		return identity{}, err
	}
	id, err := identifyAt(unix.AT_FDCWD, at)
	if err := enter(m.jail); err != nil {
		return identity{}, err
	}
	return id, err
}
