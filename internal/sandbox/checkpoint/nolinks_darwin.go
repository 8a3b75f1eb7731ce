package checkpoint

import (
	"os"

	"golang.org/x/sys/unix"
)

const (
	maxPath = unix.PathMax - 1
	// searchOnly opens a directory only in order to reach what is in it.
	searchOnly = unix.O_RDONLY | unix.O_DIRECTORY
)

// openPath opens an absolute path, unless any part of it is a link.
func openPath(path string, flags int) (int, error) {
	return unix.Open(path, flags|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0)
}

// chmodAt changes the mode of what is at a name, and never of a link's target.
func chmodAt(dir int, name string, mode uint32) error {
	return unix.Fchmodat(dir, name, mode, unix.AT_SYMLINK_NOFOLLOW)
}

func cloneFile(from *os.File, name string, size int64) (*os.File, error) {
	if unix.Fclonefileat(int(from.Fd()), unix.AT_FDCWD, name, unix.CLONE_NOFOLLOW) == nil {
		if err := os.Chmod(name, 0o600); err != nil {
			return nil, err
		}
		return os.OpenFile(name, os.O_RDWR, 0)
	}
	to, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return copyFile(from, to, size)
}
