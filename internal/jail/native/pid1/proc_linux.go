package pid1

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

func newProc() (int, error) {
	attributes := inert | unix.MOUNT_ATTR_NOEXEC
	if isRoot() {
		// Root owns every knob here, and even a chmod would reach the machine's /proc.
		attributes |= unix.MOUNT_ATTR_RDONLY
	}
	// The kernel refuses a /proc that keeps access times unlike the machine's.
	var st unix.Statfs_t
	if err := unix.Statfs("/proc", &st); err != nil {
		return -1, fmt.Errorf("examine /proc: %w", err)
	}
	if st.Flags&unix.ST_NOATIME != 0 {
		attributes |= unix.MOUNT_ATTR_NOATIME
	} else if st.Flags&unix.ST_RELATIME == 0 {
		attributes |= unix.MOUNT_ATTR_STRICTATIME
	}
	if st.Flags&unix.ST_NODIRATIME != 0 {
		attributes |= unix.MOUNT_ATTR_NODIRATIME
	}
	return fresh("proc", attributes)
}

// maskProc closes the parts of /proc that speak of the whole machine.
func (m *mounter) maskProc(proc int) error {
	hidden, frozen := []string{"keys"}, []string{"sys", "sysrq-trigger"}
	if isRoot() {
		hidden, frozen = []string{"keys", "kcore", "kpagecount", "kpageflags", "timer_list", "vmallocinfo"}, nil
	}
	mask := func(name string, tree int, err error) error {
		if err == nil {
			defer unix.Close(tree)
			err = m.attachExtra(tree, proc, name)
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("close /proc/%s: %w", name, err)
		}
		return nil
	}
	var errs []error
	for _, name := range hidden {
		if err := unix.Faccessat(proc, name, unix.F_OK, 0); !errors.Is(err, unix.ENOENT) {
			tree, err := m.borrow(m.store, hiddenFile, readOnly)
			errs = append(errs, mask(name, tree, err))
		}
	}
	for _, name := range frozen {
		tree, err := clone(proc, name, readOnly)
		errs = append(errs, mask(name, tree, err))
	}
	return errors.Join(errs...)
}

// attachExtra attaches a mount that the plan does not list.
func (m *mounter) attachExtra(tree, dir int, path string) error {
	id, err := identify(tree)
	if err != nil {
		return err
	}
	m.extra[id.mount] = true
	return attach(tree, dir, path)
}
