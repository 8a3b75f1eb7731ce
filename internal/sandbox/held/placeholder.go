package held

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/usher/usher/internal/policy/paths"
)

// A copy is mounted over the real name, so one that is missing needs a
// placeholder. That says nothing to any tool, and is known by its time: whatever
// the user writes to it makes it a real file.

const emptyObject = "{}\n"

// IsPlaceholder reports whether usher made a file only to mount a copy on it.
func IsPlaceholder(info fs.FileInfo) bool {
	return info.ModTime().Equal(paths.PlaceholderTime) && (info.IsDir() || info.Size() <= int64(len(emptyObject)))
}

func makePlaceholder(at string, isDir bool) error {
	if info, err := os.Lstat(at); err == nil && info.IsDir() == isDir {
		return nil
	} else if err := removePlaceholder(at); err != nil {
		return err
	}
	dir, err := paths.OpenDir(path.Dir(at))
	if err != nil {
		return err
	}
	defer dir.Close()
	name := path.Base(at)
	if isDir {
		err = dir.Mkdir(name, 0o777)
	} else if f, failure := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); failure != nil {
		err = failure
	} else {
		if ext := path.Ext(name); ext == ".json" || ext == ".jsonc" {
			_, err = f.WriteString(emptyObject)
		}
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return err
	}
	return dir.Chtimes(name, time.Time{}, paths.PlaceholderTime)
}

func removePlaceholder(at string) error {
	if info, err := os.Lstat(at); err == nil && IsPlaceholder(info) {
		return paths.Remove(at)
	}
	return nil
}
