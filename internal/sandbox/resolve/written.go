package resolve

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
)

// A link that one sandbox leaves behind could lead the grant of another
// anywhere. So each root that a sandbox was ever able to write has a mark in
// usher's state: a file that is named for it, and holds its path.
const writtenDir = "written/v1"

// MarkWritten comes before a command can write in what the resolution grants.
func (r *Resolution) MarkWritten() error {
	dir := filepath.Join(r.Dirs.Live(), writtenDir)
	var roots []string
	for rule := range r.Each(policy.Write) {
		roots = append(roots, rule.Paths()...)
	}
	for _, root := range roots {
		err := mark(dir, root)
		if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(dir, 0o700) == nil {
			err = mark(dir, root)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("record that %s is writable: %w", root, err)
		}
	}
	return nil
}

func mark(dir, root string) error {
	f, err := os.OpenFile(filepath.Join(dir, dirs.Key(root)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, _ = f.WriteString(root) // only ForgetMissing needs it, so a full disk stops nothing
	return f.Close()
}

// onceWritten reports whether a directory has a mark, or may have one.
func (s *Location) onceWritten(dir string) bool {
	_, err := os.Lstat(filepath.Join(s.Dirs.State, writtenDir, dirs.Key(dir)))
	return !errors.Is(err, fs.ErrNotExist)
}

// ForgetMissing removes the marks of once writable directories that are gone.
func ForgetMissing(d dirs.Dirs) error {
	dir := filepath.Join(d.State, writtenDir)
	marks, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range marks {
		at := filepath.Join(dir, entry.Name())
		root, _ := os.ReadFile(at) // one that does not name its root stays
		if _, missing := os.Lstat(string(root)); dirs.Key(string(root)) == entry.Name() && errors.Is(missing, fs.ErrNotExist) {
			err = errors.Join(err, os.Remove(at))
		}
	}
	return err
}
