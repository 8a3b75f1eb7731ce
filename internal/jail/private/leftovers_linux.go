package private

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/usher/usher/internal/jail"
)

// remove deletes an entry in the home unless a sandbox has made something of
// it, and puts back what was moved aside for it.
func remove(home, rel string, e entry) {
	root, err := os.OpenRoot(home)
	if err != nil {
		return
	}
	defer root.Close()
	parent, err := root.OpenRoot(path.Dir(rel))
	if err != nil {
		return
	}
	defer parent.Close()
	name := path.Base(rel)
	info, err := parent.Lstat(name)
	if err != nil || !e.fits(path.Join(home, rel), info) || e.file && !isMountPoint(info) {
		return
	}
	_ = whileWritable(parent, func() error { // a directory that is not empty stays
		if err := parent.Remove(name); err != nil || !e.displaced {
			return err
		}
		siblings, err := fs.ReadDir(parent.FS(), ".")
		for _, sibling := range siblings {
			if strings.HasPrefix(sibling.Name(), name+".moved-") {
				return parent.Rename(sibling.Name(), name)
			}
		}
		return err
	})
}

// isMountPoint reports whether a file is as the backends make mount points.
func isMountPoint(info fs.FileInfo) bool {
	return info.Mode()&0o222 == 0 && (info.IsDir() || info.Mode().IsRegular() && info.Size() == 0)
}

// findLeftovers returns the mount points in a home that has no ledger yet. They
// are empty and unwritable, and lie in directories that the real home has too.
func findLeftovers(home jail.Mount) map[string]entry {
	found := make(map[string]entry)
	var search func(dir string) (onlyLeftovers bool)
	search = func(dir string) bool {
		children, err := os.ReadDir(path.Join(home.Source, dir))
		count := 0
		for _, child := range children {
			rel := path.Join(dir, child.Name())
			info, err := child.Info()
			if err != nil {
				continue
			}
			_, err = os.Lstat(path.Join(home.Path, rel))
			mirrored := err == nil
			switch {
			case mirrored && info.IsDir() && search(rel),
				isMountPoint(info) && info.IsDir() && isEmpty(path.Join(home.Source, rel)),
				isMountPoint(info) && !info.IsDir() && mirrored:
				found[rel] = entry{file: !info.IsDir()}
				count++
			}
		}
		return err == nil && count > 0 && count == len(children)
	}
	search(".")
	return found
}

func isEmpty(dir string) bool {
	children, err := os.ReadDir(dir)
	return err == nil && len(children) == 0
}

// isMountedAnywhere reports whether any process has the home among its mounts.
func isMountedAnywhere(home string) bool {
	tail := "/" + path.Base(path.Dir(home)) + "/" + path.Base(home) + " "
	tables, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	for _, table := range tables {
		if text, _ := os.ReadFile(table); strings.Contains(string(text), tail) {
			return true
		}
	}
	return false
}
