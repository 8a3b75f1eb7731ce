package pid1

import (
	"fmt"
	"path"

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
	views := make(map[string]string) // a parent directory's place in the stage
	for _, at := range paths {
		if err := m.pinOne(at, views); err != nil {
			return fmt.Errorf("keep %s from being renamed: %w", at, err)
		}
	}
	return nil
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
		if views[parent], err = m.stage(view, false); err != nil {
			return err
		}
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

// stage attaches a tree where no command can reach it, and returns the place.
func (m *mounter) stage(tree int, file bool) (string, error) {
	name, mode := m.nextName(), uint32(unix.S_IFDIR)
	if file {
		mode = unix.S_IFREG
	}
	if err := ensure(m.store, m.live[stagePath].backing+"/"+name, mode); err != nil {
		return "", err
	}
	at := stagePath + "/" + name
	return at, attach(tree, unix.AT_FDCWD, at)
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
