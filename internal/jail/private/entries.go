//go:build unix

package private

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strings"
)

// A sandbox chose what is in its directories, so whatever is in the way is
// moved aside, and no link is followed out of them.

// MountPoint makes rel below dir a directory, or a file. It outlasts its
// mount, so it has no write permission to swallow what was meant for the
// real one.
func MountPoint(dir, rel string, file bool) error {
	return inParent(dir, rel, func(parent *os.Root, name string) error {
		if !file {
			return ensure(parent, name, fs.FileInfo.IsDir, func() error { return parent.Mkdir(name, 0o555) })
		}
		return ensure(parent, name, func(info fs.FileInfo) bool { return info.Mode().IsRegular() }, func() error {
			f, err := parent.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_RDONLY, 0o444)
			if err != nil {
				return err
			}
			return f.Close()
		})
	})
}

// Link makes rel below dir a link to target.
func Link(dir, rel, target string) error {
	return inParent(dir, rel, func(parent *os.Root, name string) error {
		return ensure(parent, name, func(fs.FileInfo) bool {
			found, _ := parent.Readlink(name)
			return found == target
		}, func() error { return parent.Symlink(target, name) })
	})
}

func inParent(dir, rel string, do func(parent *os.Root, name string) error) error {
	root, err := os.OpenRoot(path.Dir(dir))
	if err != nil {
		return err
	}
	defer root.Close()
	return descend(root, strings.Split(path.Base(dir)+"/"+rel, "/"), do)
}

func descend(parent *os.Root, names []string, do func(parent *os.Root, name string) error) error {
	name := names[0]
	if len(names) == 1 {
		return do(parent, name)
	}
	if err := ensure(parent, name, fs.FileInfo.IsDir, func() error { return parent.Mkdir(name, 0o755) }); err != nil {
		return err
	}
	if info, err := parent.Lstat(name); err == nil && info.Mode()&0o500 != 0o500 {
		_ = parent.Chmod(name, info.Mode()|0o500) // opening it fails if this did
	}
	next, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer next.Close()
	return descend(next, names[1:], do)
}

// ensure creates name unless it already fits.
func ensure(parent *os.Root, name string, fits func(fs.FileInfo) bool, create func() error) (err error) {
	const attempts = 3 // sandboxes that share a home may race to make the same entry
	for range attempts {
		info, statErr := parent.Lstat(name)
		if statErr == nil && fits(info) {
			return nil
		}
		err = whileWritable(parent, func() error {
			if statErr == nil {
				_ = parent.Rename(name, fmt.Sprintf("%.200s.moved-%08x", name, rand.Uint32())) // creating fails if this did
			}
			return create()
		})
		if !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrPermission) {
			break
		}
	}
	return err
}

// whileWritable lifts the lack of write permission that an earlier mount point has.
func whileWritable(dir *os.Root, do func() error) error {
	if info, err := dir.Stat("."); err == nil && info.Mode()&0o200 == 0 && dir.Chmod(".", info.Mode()|0o200) == nil {
		return errors.Join(do(), dir.Chmod(".", info.Mode()))
	}
	return do()
}
