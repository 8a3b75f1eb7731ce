package paths

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"syscall"
	"time"
)

// These reach, with the user's rights, files that a sandbox can swap for links.

// draftSuffix is jail.DraftSuffix, which ends the names that the gate lets no sandbox touch.
const draftSuffix = ".usher-draft"

// OpenDir opens a directory to which no link leads.
func OpenDir(dir string) (*os.Root, error) {
	root, err := os.OpenRoot(dir + "/") // the slash refuses a FIFO before it can block
	if err != nil {
		return nil, err
	}
	opened, err := root.Stat(".")
	if found := Find(dir); err != nil || len(found.Links) > 0 || !os.SameFile(opened, found.Info) {
		root.Close()
		return nil, fmt.Errorf("a link leads to %s", dir)
	}
	return root, nil
}

// OpenPlain opens a regular file to which no link leads.
func OpenPlain(at string, flag int) (*os.File, error) {
	dir, err := OpenDir(path.Dir(at))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	f, err := dir.OpenFile(path.Base(at), flag|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	opened, err := f.Stat()
	if named, _ := dir.Lstat(path.Base(at)); err != nil || !opened.Mode().IsRegular() || !os.SameFile(opened, named) {
		f.Close()
		return nil, fmt.Errorf("%s is not a regular file", at)
	}
	return f, nil
}

// ReadPlain reads such a file, unless it is larger than limit.
func ReadPlain(at string, limit int64) ([]byte, error) {
	f, err := OpenPlain(at, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is too large", at)
	}
	return data, err
}

// Replace puts a file, or a link with data as its target, in the place of
// whatever has that name, in one step. It makes a missing directory.
func Replace(at string, data []byte, mode fs.FileMode) error {
	dir, err := MakeDir(path.Dir(at))
	if err != nil {
		return err
	}
	defer dir.Close()
	draft := fmt.Sprintf("%016x%s", rand.Uint64(), draftSuffix)
	if mode&fs.ModeSymlink != 0 {
		err = dir.Symlink(string(data), draft)
	} else {
		err = dir.WriteFile(draft, data, mode.Perm())
	}
	if err == nil {
		err = dir.Rename(draft, path.Base(at))
	}
	if err != nil {
		_ = dir.Remove(draft) // the first error is the one to report
	}
	return err
}

// MakeDir is OpenDir for a directory that may be missing.
func MakeDir(at string) (*os.Root, error) {
	dir, err := OpenDir(at)
	if !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	parent, err := MakeDir(path.Dir(at))
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := parent.Mkdir(path.Base(at), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return OpenDir(at)
}

// Remove removes a file, a link or an empty directory, if it is there.
func Remove(at string) error {
	dir, err := OpenDir(path.Dir(at))
	if err == nil {
		defer dir.Close()
		err = dir.Remove(path.Base(at))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// PlaceholderTime marks the empty files and directories that usher makes to mount on.
var PlaceholderTime = time.Date(1985, time.April, 12, 0, 0, 0, 0, time.UTC)
