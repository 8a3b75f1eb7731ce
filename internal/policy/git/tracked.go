package git

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/survey"
)

// Git must not take what usher hides or holds for a change. A sandbox can
// write every file here, so none is reached through a link.

const (
	maxIndex = 512 << 20
	maxBlob  = 16 << 20
)

// ReadIndex returns the tree's index. A repository that has none yet has an empty one.
func (t Tree) ReadIndex() (*Index, error) {
	f, err := paths.OpenPlain(t.Index(), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return new(Index), nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return t.parse(f)
}

func (t Tree) parse(f *os.File) (*Index, error) {
	data, err := io.ReadAll(io.LimitReader(f, maxIndex))
	if err != nil {
		return nil, err
	}
	config, _ := survey.ReadFile(t.Common + "/config") // then the hash is the usual one
	return ParseIndex(data, string(config))
}

// Tracks reports whether the index has a file at or below a path in the tree.
func (x *Index) Tracks(rel string) bool {
	return slices.ContainsFunc(x.Entries, func(e IndexEntry) bool { return policy.Within(e.Path, rel) })
}

// EditIndex changes the index under git's own lock, if edit reports a change.
func (t Tree) EditIndex(edit func(*Index) bool) error {
	dir, err := paths.OpenDir(t.Git)
	if err != nil {
		return err
	}
	defer dir.Close()
	const name = "index.lock"
	lock, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return fmt.Errorf("lock git's index: %w", err)
	}
	info, _ := dir.Lstat("index")
	x, err := t.ReadIndex()
	if err != nil || info == nil || !edit(x) {
		return errors.Join(err, lock.Close(), dir.Remove(name))
	}
	_, err = lock.Write(x.Encode())
	// By its time git knows which entries not to trust.
	if err = errors.Join(err, lock.Close(), dir.Chtimes(name, time.Time{}, info.ModTime())); err != nil {
		return errors.Join(err, dir.Remove(name))
	}
	return dir.Rename(name, "index")
}

const excludeMark = "# held by usher\n"

// Exclude has git ignore these files, in place of those that an earlier call
// named at or below top.
func (t Tree) Exclude(top string, files []string) error {
	pattern := func(rel string) string { return "/" + strings.ReplaceAll(policy.EscapeGlob(rel), " ", `\ `) }
	file := t.Common + "/info/exclude"
	old, err := paths.ReadPlain(file, 1<<20)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parts := strings.Split(string(old), excludeMark)
	text := parts[0]
	for _, part := range parts[1:] {
		if line, rest, _ := strings.Cut(part, "\n"); policy.Within(line, pattern(top)) {
			text += rest
		} else {
			text += excludeMark + part
		}
	}
	for _, rel := range files {
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		text += excludeMark + strings.ReplaceAll(pattern(rel), "\n", "?") + "\n"
	}
	if text == string(old) {
		return nil
	}
	return paths.Replace(file, []byte(text), 0o644)
}

// A Freshener keeps git from having to read the hidden files that it tracks. Git
// reads a file if its stat differs from the index's, or is as young as the index.
type Freshener struct {
	seen  unix.Stat_t // the index, as it was left
	known map[string]verdict
}

// A verdict lasts as long as its file's stat. A file is compared only once,
// since a sandbox could otherwise guess its content by forging entries.
type verdict struct {
	stat [10]uint32
	blob string // "" if it differed
}

func statOf(st *unix.Stat_t, mode uint32) [10]uint32 {
	return [10]uint32{
		uint32(st.Ctim.Sec), uint32(st.Ctim.Nsec), uint32(st.Mtim.Sec), uint32(st.Mtim.Nsec),
		uint32(st.Dev), uint32(st.Ino), mode, st.Uid, st.Gid, uint32(st.Size),
	}
}

// Freshen brings the entries of unchanged hidden files up to date. It returns the
// hidden files that it has just found to have changes.
func (fr *Freshener) Freshen(t Tree, hidden func(path string) bool) (changed []string, err error) {
	f, err := paths.OpenPlain(t.Index(), os.O_RDWR) // in place, as the git that asks may hold the lock
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var index unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &index); err != nil || index.Nlink > 1 || statOf(&index, 0) == statOf(&fr.seen, 0) {
		return nil, err
	}
	fr.seen = index
	x, err := t.parse(f)
	if err != nil {
		return nil, err
	}
	if fr.known == nil {
		fr.known = make(map[string]verdict)
	}
	edited := false
	for i := range x.Entries {
		e := &x.Entries[i]
		young, at := e.Stat[statModified] >= uint32(index.Mtim.Sec), path.Join(t.Top, e.Path)
		var st unix.Stat_t
		if !policy.Within(at, t.Top) || !hidden(at) || unix.Lstat(at, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
			if young {
				e.Stat[statSize] = 0 // as git marks what it must read, since the index is about to look newer
			}
			continue
		}
		if !young && e.Stat == statOf(&st, e.Stat[StatMode]) {
			continue
		}
		v, known := fr.known[at]
		if !known || v.stat != statOf(&st, 0) {
			if v = compare(x, e, at); v.blob == "" {
				changed = append(changed, at)
			}
			fr.known[at] = v
		}
		if v.blob == string(e.Blob) {
			v.stat[StatMode] = e.Stat[StatMode]
			e.Stat, edited = v.stat, true
		}
	}
	if edited {
		_, err = f.WriteAt(x.Encode(), 0)
		err = errors.Join(err, unix.Fstat(int(f.Fd()), &fr.seen))
	}
	return changed, err
}

func compare(x *Index, e *IndexEntry, at string) (v verdict) {
	f, err := paths.OpenPlain(at, os.O_RDONLY)
	if err != nil {
		return v
	}
	defer f.Close()
	var st unix.Stat_t
	_ = unix.Fstat(int(f.Fd()), &st) // the descriptor is open
	if content, err := io.ReadAll(io.LimitReader(f, maxBlob)); err == nil && x.Holds(e, content) {
		v.blob = string(e.Blob)
		// Git trusts only a file from before this second. The file system's clock lags a little.
		if earlier := time.Now().Add(-1100 * time.Millisecond); st.Mtim.Sec > earlier.Unix() {
			then := unix.NsecToTimeval(earlier.UnixNano())
			if unix.Futimes(int(f.Fd()), []unix.Timeval{then, then}) == nil {
				_ = unix.Fstat(int(f.Fd()), &st)
			}
		}
	}
	v.stat = statOf(&st, 0)
	return v
}
