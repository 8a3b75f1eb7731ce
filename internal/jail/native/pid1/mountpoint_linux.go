package pid1

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// makeMountPoint makes room for a node in its parent, whose mount is dir.
// Nothing is ever created in one of the machine's own directories.
func (m *mounter) makeMountPoint(n *node, parent placed, dir int) error {
	// A mount point in the private home outlasts the mount. With no write
	// permission, it cannot swallow what was meant for the real directory.
	mode := uint32(unix.S_IFDIR | 0o555)
	if n.File {
		mode = unix.S_IFREG | 0o444
	}
	err := m.inParent(parent, dir, n.rel(), func(dir int, name string) error { return ensure(dir, name, mode) })
	if err != nil {
		return fmt.Errorf("make room for %s: %w", n.Path, err)
	}
	return nil
}

func (m *mounter) makeLinks(n *node, p placed, dir int) error {
	for _, link := range n.links {
		err := m.inParent(p, dir, below(n.Path, link.Path), func(dir int, name string) error {
			return ensureLink(dir, name, link.Target)
		})
		if err != nil {
			return fmt.Errorf("make the link %s: %w", link.Path, err)
		}
	}
	return nil
}

// inParent creates the directories that lead to rel in a mount of our own,
// and calls do in the last of them.
func (m *mounter) inParent(p placed, dir int, rel string, do func(dir int, name string) error) error {
	if p.Kind.Real() {
		return nil
	}
	if p.backing != "" { // the jail's view of it is read-only
		dir, rel = m.store, p.backing+"/"+rel
	}
	if parent, err := open(dir, path.Dir(rel)+"/."); err == nil {
		defer unix.Close(parent)
		return do(parent, path.Base(rel))
	}
	parts := strings.Split(rel, "/")
	for _, name := range parts[:len(parts)-1] {
		err := ensure(dir, name, unix.S_IFDIR|0o755)
		if err == nil {
			dir, err = open(dir, name)
		}
		if err != nil {
			return err
		}
		defer unix.Close(dir)
	}
	return do(dir, parts[len(parts)-1])
}

// Sandboxes that share a home may race to make the same entry.
const attempts = 3

// ensure makes name a directory or a file, as mode says.
func ensure(dir int, name string, mode uint32) (err error) {
	wantDir := mode&unix.S_IFMT == unix.S_IFDIR
	for range attempts {
		var st unix.Stat_t
		switch err = unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); {
		case err == nil && st.Mode&unix.S_IFMT != unix.S_IFLNK && (st.Mode&unix.S_IFMT == unix.S_IFDIR) == wantDir:
			return nil
		case err == nil:
			moveAside(dir, name)
		}
		if wantDir {
			err = unix.Mkdirat(dir, name, mode&^unix.S_IFMT)
		} else {
			err = unix.Mknodat(dir, name, mode, 0)
		}
		if !errors.Is(err, unix.EEXIST) {
			break
		}
	}
	return err
}

func ensureLink(dir int, name, target string) (err error) {
	buffer := make([]byte, len(target)+1)
	for range attempts {
		if err = unix.Symlinkat(target, dir, name); !errors.Is(err, unix.EEXIST) {
			break
		}
		if n, err := unix.Readlinkat(dir, name, buffer); err == nil && string(buffer[:n]) == target {
			return nil
		}
		moveAside(dir, name)
	}
	return err
}

// moveAside clears a name in a private directory and loses nothing.
func moveAside(dir int, name string) {
	_ = unix.Renameat(dir, name, dir, fmt.Sprintf("%.200s.moved-%08x", name, rand.Uint32())) // the caller's next step fails if this did
}
