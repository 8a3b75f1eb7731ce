package bwrap

import (
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/mountinfo"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
)

// audit compares the jail with its layout, from inside. bubblewrap works by
// path, and a sandbox that already runs can swap paths meanwhile.
func (l *layout) audit() error {
	entries, err := mountinfo.Read()
	if err != nil {
		return fmt.Errorf("read the mount table: %w", err)
	}
	table := make(map[string]mountinfo.Entry)
	for _, entry := range entries {
		table[entry.Path] = entry
	}
	files, planned := paths.New(), make(map[string]mount)
	for _, m := range l.Mounts {
		planned[m.Path] = m
		if err := m.audit(table, files); err != nil {
			return err
		}
	}
	for i, at := range l.Pins {
		_, mounted := table[view(i)+"/"+path.Base(at)]
		if !mounted || origin(table, view(i)) != origin(table, path.Dir(at)) {
			return fmt.Errorf("%s is not kept from being renamed", at)
		}
	}
	if staged, err := os.ReadDir(stagePath); err != nil || len(staged) > 0 {
		return fmt.Errorf("%s is not covered", stagePath)
	}
	for at, entry := range table {
		if _, ok := planned[at]; !ok && !explained(entry, jail.Enclosing(planned, at)) {
			return fmt.Errorf("the mount at %s is not in the plan", at)
		}
	}
	return nil
}

func (m mount) audit(table map[string]mountinfo.Entry, files *paths.Locator) error {
	entry, listed := table[m.Path]
	found := files.Find(m.Path)
	switch {
	case !listed || found.Info == nil || found.Path != m.Path,
		m.Source != "" && identify(found.Info) != m.ID,
		m.Source == "" && !shows(entry):
		return fmt.Errorf("%s is not mounted as planned", m.Path)
	case m.readOnly() && !isReadOnly(m.Path):
		return fmt.Errorf("%s is writable and should not be", m.Path)
	case m.Kind == jail.Writable && isReadOnly(m.Path):
		return fmt.Errorf("%s is on a read-only file system; grant it with --allow-read, or pass --read-only", m.Path)
	}
	return nil
}

// explained reports whether a mount that the layout does not list does no harm:
// it is bubblewrap's own, or came inside a real tree with no more access than
// that tree, or lies under a cover.
func explained(entry mountinfo.Entry, outer mount) bool {
	switch {
	case entry.Path == "/dev/pts" || policy.Within(entry.Path, stagePath):
		return true
	case slices.Contains(standardDevices(), entry.Path):
		return entry.ReadOnly || !isRoot()
	case (outer.Source != "" || outer.Kind == procKind) && (entry.ReadOnly || !outer.readOnly()):
		return true
	default:
		return !shows(entry)
	}
}

// shows reports whether an entry's file system is what its path leads to.
func shows(entry mountinfo.Entry) bool {
	var st unix.Stat_t
	return unix.Lstat(entry.Path, &st) == nil && entry.Device == fmt.Sprintf("%d:%d", unix.Major(st.Dev), unix.Minor(st.Dev))
}

func isReadOnly(at string) bool {
	var st unix.Statfs_t
	return unix.Statfs(at, &st) == nil && st.Flags&unix.ST_RDONLY != 0
}

// origin names a directory by its file system and its place there.
func origin(table map[string]mountinfo.Entry, at string) string {
	entry, mounted := table[at]
	if !mounted {
		entry = jail.Enclosing(table, at)
	}
	return entry.Device + path.Join(entry.Root, below(entry.Path, at))
}
