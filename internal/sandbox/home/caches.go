package home

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// caches hold downloads and build results, and no login or conversation.
var caches = []string{
	".npm/_cacache", ".local/share/pnpm/store", ".cache/pnpm", ".cache/yarn", ".yarn/berry/cache", ".bun/install/cache",
	"go/pkg/mod", ".cargo/registry", ".cache/pip", ".cache/uv", ".m2/repository", ".gradle/caches/modules-2", ".cache/go-build", ".cache/ccache",
}

// The most that a launch copies. It is a second or two where the file system
// cannot share blocks.
const (
	maxCacheFiles = 20_000
	maxCacheBytes = 512 << 20
)

var errTooLarge = errors.New("the cache is too large to copy")

// CopyCaches gives one private home those caches of another that it lacks and
// that fit the limits, each whole or not at all, and reports whether any did.
// A sandbox may be writing in either home.
func CopyCaches(from, to string) (copied bool) {
	source, err := os.OpenRoot(from)
	if err != nil {
		return false
	}
	defer source.Close()
	target, err := os.OpenRoot(to)
	if err != nil {
		return false
	}
	defer target.Close()
	left := budget{maxCacheFiles, maxCacheBytes}
	for _, name := range caches {
		if _, err := target.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if info, err := source.Lstat(name); err != nil || !info.IsDir() {
			continue
		}
		if trial := left; trial.walk(source, name, func(string, fs.FileInfo) error { return nil }) != nil {
			continue
		}
		const partial = ".usher-partial-cache"
		err := left.walk(source, name, func(at string, info fs.FileInfo) error {
			return copyEntry(source, target, at, partial+at[len(name):], info)
		})
		if err == nil && target.MkdirAll(path.Dir(name), 0o755) == nil && target.Rename(partial, name) == nil {
			copied = true
		}
		_ = target.RemoveAll(partial) // a cold cache costs only time
	}
	return copied
}

type budget struct{ files, bytes int64 }

func (b *budget) walk(root *os.Root, name string, visit func(string, fs.FileInfo) error) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	if b.files, b.bytes = b.files-1, b.bytes-info.Size(); b.files < 0 || b.bytes < 0 {
		return errTooLarge
	}
	if err := visit(name, info); err != nil || !info.IsDir() {
		return err
	}
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	names, _ := dir.Readdirnames(maxCacheFiles)
	dir.Close()
	for _, entry := range names {
		if err := b.walk(root, name+"/"+entry, visit); err != nil {
			return err
		}
	}
	return nil
}

// copyEntry never makes a hard link, through which a change would flow back.
func copyEntry(source, target *os.Root, from, to string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return target.Mkdir(to, 0o755)
	case info.Mode()&fs.ModeSymlink != 0:
		link, err := source.Readlink(from)
		if err != nil {
			return err
		}
		return target.Symlink(link, to)
	case !info.Mode().IsRegular():
		return nil
	}
	in, err := source.OpenFile(from, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := target.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.CopyN(out, in, info.Size()) // the kernel shares blocks where it can
	return errors.Join(err, out.Close())
}
