// Package atomicfile replaces a file in one step, so that a reader, or a crash,
// finds either all of the old content or all of the new.
package atomicfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Options say how a file is written.
type Options struct {
	Mode     fs.FileMode // 0600 if it is zero
	KeepMode bool        // a file that exists keeps its own
	Sync     bool        // wait for the disk
	// Locked says that no one else is writing the file. The draft then has a
	// fixed name, so one that a crash left behind goes with the next write.
	Locked bool
}

// Write replaces the file or link at path. It makes missing directories private.
func Write(path string, data []byte, opts Options) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return WriteIn(root, filepath.Base(path), data, opts)
}

// WriteIn is Write for a name in an existing directory under root. No link can
// lead it out of root.
func WriteIn(root *os.Root, name string, data []byte, opts Options) error {
	dir := filepath.Dir(name)
	draft := filepath.Join(dir, ".saving-"+rand.Text()[:12])
	if opts.Locked {
		draft = filepath.Join(dir, "."+filepath.Base(name)+".draft")
		_ = root.Remove(draft) // creating it fails if this mattered
	}
	f, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, cmp.Or(opts.Mode, 0o600))
	if err != nil {
		return err
	}
	if opts.KeepMode {
		if old, statErr := root.Stat(name); statErr == nil {
			err = f.Chmod(old.Mode().Perm())
		}
	}
	if err == nil {
		_, err = f.Write(data)
	}
	if err == nil && opts.Sync {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = root.Rename(draft, name)
	}
	if err != nil {
		_ = root.Remove(draft) // the first error is the one to report
	} else if opts.Sync {
		syncDir(root, dir)
	}
	return err
}

// syncDir orders a rename before later ones, where the system can.
func syncDir(root *os.Root, dir string) {
	if f, err := root.Open(dir); err == nil {
		_ = f.Sync() // some file systems refuse
		_ = f.Close()
	}
}
