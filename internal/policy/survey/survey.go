// Package survey looks at the machine's files before a launch, knowing that a
// sandbox may have written some of them: every read is bounded, none blocks,
// and a path says whether a sandbox could have steered it.
package survey

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sys/dirs"
)

const maxFileSize = 1 << 20

// ErrTooMany means that a directory holds more entries than were asked for.
var ErrTooMany = errors.New("too many entries")

// Trees is a set of clean absolute paths, each with all that lies below it.
type Trees map[string]bool

// Holds reports whether path lies in one of the trees.
func (t Trees) Holds(path string) bool { return t.holdsBelow(path, "") }

// holdsBelow is Holds, but takes no notice of the trees above top.
func (t Trees) holdsBelow(path, top string) bool {
	for ; path != ""; path = path[:max(strings.LastIndexByte(path, '/'), 0)] {
		if t[path] || path == top {
			return t[path]
		}
	}
	return t["/"]
}

// A View answers questions about paths for one launch.
type View struct {
	home     string
	own      []string // usher's settings and state
	writable Trees
	files    *paths.Locator
}

// New returns a view in which a sandbox can write the given real paths.
func New(d dirs.Dirs, roots []string) *View {
	v := &View{writable: make(Trees, len(roots)), files: paths.New()}
	for _, root := range roots {
		v.AddRoot(root)
	}
	v.home = v.Real(d.Home)
	for _, dir := range []string{d.Config, d.State} {
		if dir != "" {
			v.own = append(v.own, v.Real(dir))
		}
	}
	return v
}

// AddRoot records one more real path that a sandbox can write.
func (v *View) AddRoot(root string) { v.writable[root] = true }

// Writable reports whether the real path lies in a writable root. A root above
// the home or /tmp does not reach into them, as the sandbox has its own.
func (v *View) Writable(path string) bool {
	if policy.Within(path, policy.TempDir) && !policy.Within(path, v.home) {
		return v.writable.holdsBelow(path, policy.TempDir)
	}
	return v.writable.holdsBelow(path, v.home)
}

// Broad reports whether the real path is a place where unrelated things are
// kept side by side, which only the user may grant.
func (v *View) Broad(path string) bool {
	if policy.Within(path, v.home) {
		return slices.Contains([]string{"", "/.cache", "/.config", "/.local", "/.local/share", "/.local/state"}, path[len(v.home):])
	}
	return policy.Within(v.home, path) || policy.Within(path, "/proc") || policy.Within(path, "/dev") ||
		slices.Contains([]string{policy.TempDir, "/var", "/var/tmp", "/run", "/home", "/mnt", "/private/tmp"}, path)
}

// Own reports whether the real path lies in usher's settings or state.
func (v *View) Own(path string) bool {
	return slices.ContainsFunc(v.own, func(dir string) bool { return policy.Within(path, dir) })
}

// Real returns an absolute path with its links followed, as far as it exists.
func (v *View) Real(path string) string { return v.files.Find(path).Path }

// Follow is Real, and also reports whether the result is beyond a sandbox's
// influence: neither it nor a link on the way lies in a writable root.
func (v *View) Follow(path string) (resolved string, trusted bool) {
	p := v.files.Find(path)
	return p.Path, !errors.Is(p.Err, syscall.ELOOP) && p.Steerable(v.Writable) == "" && !v.Writable(p.Path)
}

// Exists reports whether anything, even a dangling link, is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Missing reports whether err says only that a path is not there.
func Missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Head returns up to n bytes from the start of a regular file.
func Head(path string, n int64) ([]byte, error) {
	info, err := os.Stat(path) // first, as merely opening a device can have an effect
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a FIFO by now
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if opened, err := f.Stat(); err != nil || !opened.Mode().IsRegular() {
		return nil, fmt.Errorf("%s changed while it was read", path)
	}
	return io.ReadAll(io.LimitReader(f, n))
}

// ReadFile returns the content of a regular file of at most 1 MiB.
func ReadFile(path string) ([]byte, error) {
	data, err := Head(path, maxFileSize+1)
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of 1 MiB", path)
	}
	return data, err
}

// ReadDir returns a directory's entries in order. If there are more than
// limit, it returns that many and ErrTooMany.
func ReadDir(path string, limit int) ([]fs.DirEntry, error) {
	f, err := os.Open(path + "/") // the slash refuses a FIFO before it can block
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(limit + 1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	switch {
	case len(entries) > limit:
		return entries[:limit], ErrTooMany
	case errors.Is(err, io.EOF):
		return nil, nil
	default:
		return entries, err
	}
}
