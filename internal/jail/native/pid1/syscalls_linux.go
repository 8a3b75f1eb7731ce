package pid1

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Everything here works through descriptors and follows no link, since the
// workload can swap paths while a grant is being mounted.

const (
	inert    = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = inert | unix.MOUNT_ATTR_RDONLY
)

func enter(namespace int) error { return unix.Setns(namespace, unix.CLONE_NEWNS) }

// open returns a handle on a path, or on the link itself if it ends in one.
func open(dir int, path string) (int, error) {
	for {
		fd, err := unix.Openat2(dir, path, &unix.OpenHow{
			Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
			Resolve: unix.RESOLVE_NO_SYMLINKS,
		})
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// An identity says which file a handle names, and through which mount.
type identity struct {
	mount     uint64
	file      fileID
	kind      uint16 // the S_IFMT bits
	mountRoot bool
}

type fileID struct {
	major, minor uint32
	inode        uint64
}

func identify(fd int) (identity, error) {
	var st unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_MNT_ID, &st); err != nil {
		return identity{}, err
	}
	return identity{
		mount:     st.Mnt_id,
		file:      fileID{st.Dev_major, st.Dev_minor, st.Ino},
		kind:      st.Mode & unix.S_IFMT,
		mountRoot: st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}, nil
}

func identifyAt(dir int, path string) (identity, error) {
	fd, err := open(dir, path)
	if err != nil {
		return identity{}, err
	}
	defer unix.Close(fd)
	return identify(fd)
}

// clone returns an unattached copy of the tree at a path in the current
// namespace, cut off from later mounts there.
func clone(dir int, path string, attributes uint64) (int, error) {
	source, err := open(dir, path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	tree, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	if err != nil {
		return -1, err
	}
	if err := restrict(tree, attributes); err != nil {
		unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

func restrict(tree int, attributes uint64) error {
	return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE})
}

// fresh returns an unattached new file system. Options come as key, value.
func fresh(fsType string, attributes int, options ...string) (int, error) {
	fs, err := unix.Fsopen(fsType, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, fmt.Errorf("create %s: %w", fsType, err)
	}
	defer unix.Close(fs)
	for options = append(options, "source", fsType); err == nil && len(options) > 1; options = options[2:] {
		err = unix.FsconfigSetString(fs, options[0], options[1])
	}
	if err == nil {
		err = unix.FsconfigCreate(fs)
	}
	tree := -1
	if err == nil {
		tree, err = unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, attributes)
	}
	if err != nil {
		return -1, fmt.Errorf("create %s: %w", fsType, err)
	}
	return tree, nil
}

// attach puts a tree, attached or not, on top of whatever is at a path.
func attach(tree, dir int, path string) error {
	target, err := open(dir, path)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	return moveOnto(tree, target)
}

// moveOnto is attach for a target that is open already.
func moveOnto(tree, target int) error {
	return unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

// isMissing reports whether open failed because the path leads nowhere.
func isMissing(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func isDeleted(fd int) bool {
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && st.Nlink == 0
}

func isReadOnly(fd int) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(fd, &st) == nil && st.Flags&unix.ST_RDONLY != 0
}

// list returns the names in a directory of the store.
func list(dir int, path string) (names []string, err error) {
	fd, err := unix.Openat(dir, path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	for buffer := make([]byte, 4<<10); ; {
		n, err := unix.ReadDirent(fd, buffer)
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// removeAll removes a file or a tree in the store.
func removeAll(dir int, path string) error {
	if err := unix.Unlinkat(dir, path, 0); !errors.Is(err, unix.EISDIR) {
		return err
	}
	names, err := list(dir, path)
	for _, name := range names {
		err = errors.Join(err, removeAll(dir, path+"/"+name))
	}
	return errors.Join(err, unix.Unlinkat(dir, path, unix.AT_REMOVEDIR))
}
