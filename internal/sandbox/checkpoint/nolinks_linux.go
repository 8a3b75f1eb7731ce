package checkpoint

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	maxPath = unix.PathMax - 1
	// searchOnly opens a directory only in order to reach what is in it.
	searchOnly = unix.O_PATH | unix.O_DIRECTORY
)

// openPath opens an absolute path, unless any part of it is a link.
func openPath(path string, flags int) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// chmodAt changes the mode of a directory, or of a file with no other name.
func chmodAt(dir int, name string, mode uint32) error {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if !isDir(&st) && (!isRegular(&st) || st.Nlink > 1) {
		return errors.New("it is a link")
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
}

func cloneFile(from *os.File, name string, size int64) (*os.File, error) {
	to, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil || unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		return to, err
	}
	return copyFile(from, to, size)
}
