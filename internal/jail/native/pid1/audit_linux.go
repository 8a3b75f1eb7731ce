package pid1

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/mountinfo"
)

// audit compares the kernel's mount table with the plan: each planned mount
// is on top at its path with the planned access, and nothing else is there
// but what came inside a real tree, with no more access than that tree.
func (m *mounter) audit(top *node, table map[uint64]mountinfo.Entry) (err error) {
	planned := make(map[uint64]jail.MountKind)
	top.walk(func(n *node) bool {
		want, live := m.live[n.Path]
		if err != nil || n.filler && !live {
			return true
		}
		planned[want.id.mount] = n.Kind
		got, lookErr := identifyAt(unix.AT_FDCWD, n.Path)
		entry, listed := table[want.id.mount]
		switch {
		case lookErr != nil || got != want.id || !listed || want.Mount != n.Mount:
			err = fmt.Errorf("%s is not mounted as planned", n.Path)
		case entry.ReadOnly != wantReadOnly(n.Kind) && (!n.filler || !entry.ReadOnly):
			err = accessError(n)
		}
		return true
	})
	if err != nil {
		return err
	}
	return auditRest(table, planned, m.extra)
}

func wantReadOnly(kind jail.MountKind) bool {
	if kind == procKind {
		return isRoot()
	}
	return kind != jail.Writable && kind != jail.Copy && kind != ptsKind && !kind.Private()
}

func accessError(n *node) error {
	if wantReadOnly(n.Kind) {
		return fmt.Errorf("%s is writable and should not be", n.Path)
	}
	return fmt.Errorf("%s is on a read-only file system; grant it with --allow-read, or pass --read-only", n.Path)
}

func auditRest(table map[uint64]mountinfo.Entry, planned map[uint64]jail.MountKind, extra map[uint64]bool) error {
	for id, entry := range table {
		owner := id
		for range len(table) {
			if planned[owner] != "" || extra[owner] {
				break
			}
			owner = table[owner].Parent
		}
		kind := planned[owner]
		if kind == "" && extra[owner] {
			continue
		}
		explained := owner == id || kind.Real() || kind == jail.Home || kind == stageKind
		if !explained || owner != id && table[owner].ReadOnly && !entry.ReadOnly {
			return fmt.Errorf("the mount at %s is not in the plan", entry.Path)
		}
	}
	return nil
}

func readMountTable() (map[uint64]mountinfo.Entry, error) {
	text, err := readFile("/proc/thread-self/mountinfo")
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	table := make(map[uint64]mountinfo.Entry)
	for _, entry := range mountinfo.Parse(text) {
		table[entry.ID] = entry
	}
	return table, nil
}

func readFile(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var text strings.Builder
	for buffer := make([]byte, 16<<10); ; {
		n, err := unix.Read(fd, buffer)
		if n <= 0 {
			return text.String(), err
		}
		text.Write(buffer[:n])
	}
}
