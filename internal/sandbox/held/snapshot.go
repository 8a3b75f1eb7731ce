package held

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/jail/janitor"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/survey"
)

// What is held must be small enough to review.
const (
	maxBytes   = 4 << 20
	maxEntries = 1000
)

var errTooLarge = fmt.Errorf("it is past the limit of %d files or %d MiB", maxEntries, maxBytes>>20)

type file struct {
	mode fs.FileMode
	data string // or a link's target
	time time.Time
}

// same goes by what git records of a file. A directory counts only by what is in it.
func (f file) same(other file) bool { return f.identity() == other.identity() }

func (f file) identity() string {
	if f.mode == 0 || f.mode.IsDir() {
		return ""
	}
	return fmt.Sprintf("%v %s", f.mode&(fs.ModeSymlink|0o100), f.data)
}

// A snapshot is a file or a directory at one moment, by the paths within it. Its
// top is ".". It is empty if nothing is there.
type snapshot map[string]file

func take(top string) (snapshot, error) {
	s, room := make(snapshot), int64(maxBytes)
	var add func(rel string) error
	add = func(rel string) error {
		at := path.Join(top, rel)
		info, err := os.Lstat(at)
		if survey.Missing(err) || err == nil && IsPlaceholder(info) {
			return nil
		} else if err != nil {
			return err
		}
		f := file{mode: info.Mode()&(fs.ModeType|fs.ModePerm) | 0o400, time: info.ModTime()}
		var entries []fs.DirEntry
		var data []byte
		switch {
		case len(s) >= maxEntries || !info.IsDir() && info.Size() > room:
			return errTooLarge
		case info.IsDir():
			entries, err = survey.ReadDir(at, maxEntries)
		case info.Mode().IsRegular():
			data, err = paths.ReadPlain(at, room)
			f.data, room = string(data), room-int64(len(data))
		case info.Mode()&fs.ModeSymlink != 0:
			f.data, err = os.Readlink(at)
		default:
			return nil
		}
		s[rel] = f
		for i := 0; i < len(entries) && err == nil; i++ {
			err = add(path.Join(rel, entries[i].Name()))
		}
		return err
	}
	return s, add(".")
}

// differences lists the files in which two snapshots differ. Git never runs its samples.
func (s snapshot) differences(other snapshot) []string {
	both := maps.Clone(s)
	maps.Copy(both, other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(rel string) bool {
		return s[rel].same(other[rel]) || strings.HasSuffix(rel, ".sample")
	})
}

func (s snapshot) digest() string {
	sum := sha256.New()
	for _, rel := range s.differences(nil) {
		fmt.Fprintf(sum, "%q %q\n", rel, s[rel].identity())
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// applyTo makes the real files at top, which are as in old, match the snapshot.
func (s snapshot) applyTo(top string, old snapshot) error {
	changed := s.differences(old)
	for _, rel := range slices.Backward(slices.Sorted(maps.Keys(old))) {
		gone := s[rel].mode == 0 && slices.Contains(changed, rel)
		if gone || s[rel].mode != 0 && s[rel].mode.IsDir() != old[rel].mode.IsDir() {
			if err := paths.Remove(path.Join(top, rel)); err != nil {
				return err
			}
		}
	}
	for _, rel := range changed {
		if f := s[rel]; f.identity() != "" {
			if err := paths.Replace(path.Join(top, rel), []byte(f.data), f.mode&^0o022|0o200); err != nil {
				return err
			}
		}
	}
	return nil
}

// fill makes a private copy match the snapshot. Its top keeps its inode where it
// can, as it may be mounted.
func (s snapshot) fill(top string) error {
	dir, err := paths.OpenDir(path.Dir(top))
	if err != nil {
		return err
	}
	defer dir.Close()
	name := path.Base(top)
	_ = dir.Chmod(name, 0o700) // a sandbox may have locked it, if it is there
	if info, err := dir.Lstat(name); err == nil && info.IsDir() != s["."].mode.IsDir() {
		_ = janitor.RemoveTree(top) // making it anew fails if this did
	}
	if !s["."].mode.IsDir() {
		return errors.Join(overwrite(top, s["."].data), dir.Chmod(name, s["."].mode), dir.Chtimes(name, time.Time{}, s["."].time))
	}
	inside, err := paths.MakeDir(top)
	if err != nil {
		return err
	}
	defer inside.Close()
	entries, err := os.ReadDir(top)
	for _, e := range entries {
		err = errors.Join(err, inside.RemoveAll(e.Name()))
	}
	for _, rel := range slices.Sorted(maps.Keys(s)) {
		switch f := s[rel]; {
		case f.mode.IsDir():
			err = errors.Join(err, inside.MkdirAll(rel, 0o777), inside.Chmod(rel, f.mode|0o700))
		case f.mode.IsRegular():
			err = errors.Join(err, inside.WriteFile(rel, []byte(f.data), f.mode), inside.Chtimes(rel, time.Time{}, f.time))
		default:
			err = errors.Join(err, inside.Symlink(f.data, rel))
		}
	}
	return err
}

// overwrite never leaves a file empty in between.
func overwrite(at, data string) error {
	f, err := os.OpenFile(at, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(data)
	return errors.Join(err, f.Truncate(int64(len(data))), f.Close())
}
