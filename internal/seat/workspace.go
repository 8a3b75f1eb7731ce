package seat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/statefile"
)

const (
	maxSeedFiles = 100_000
	maxSeedBytes = 1 << 30
)

// makeWorkspace creates a missing workspace and copies the seeds into it. A
// marker outside lets a copy that was cut short be finished later.
func (site Site) makeWorkspace(ctx context.Context, sp *spawn) error {
	path := sp.options.Workspace
	marker := site.file(seedingDir, dirs.Key(path))
	_, err := os.Lstat(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if missing && len(sp.Paths.Seed) > 0 {
		if err := statefile.Write(marker, path); err != nil {
			return err
		}
	} else if _, err := os.Lstat(marker); err != nil && !missing {
		return nil // no marker, so nothing is left to do
	}
	root, err := openDir(path, true)
	if err != nil {
		return fmt.Errorf("make the workspace: %w", err)
	}
	defer root.Close()
	if len(sp.Paths.Seed) > 0 {
		if err := seed(ctx, sp, root); err != nil {
			return fmt.Errorf("workspace.seed: %w", err)
		}
	}
	return remove(marker)
}

// seed copies only what a jail that was granted the seeds could read, so that
// credential stores and usher's own state stay out of a wide one.
func seed(ctx context.Context, sp *spawn, workspace *os.Root) error {
	sb, err := sandbox.Open(ctx, sandbox.Options{
		FrontEnd: "seat", Seat: sp.options.Seat, Environ: sp.options.Environ, Workspace: sp.options.Workspace, Backend: sp.options.Backend,
		Layers: []policy.Layer{{Origin: sp.Layer.Origin, Rules: readRules("workspace.seed", sp.Paths.Seed)}},
	})
	if err != nil {
		return err
	}
	defer sb.Close()
	c := copier{ctx: ctx, to: workspace, readable: func(path string) bool {
		access, _ := sb.Policy().Access(path)
		return access.Real() && !policy.Within(path, sp.options.Workspace)
	}}
	for _, source := range sp.Paths.Seed {
		if !c.readable(source) {
			return fmt.Errorf("%s is hidden from this seat, or inside its workspace; see `usher explain --seat %s`", source, sp.options.Seat)
		}
		parent, err := openDir(filepath.Dir(source), false)
		if err != nil {
			return err
		}
		if err := errors.Join(c.copy(parent, source, filepath.Base(source)), parent.Close()); err != nil {
			return err
		}
	}
	return nil
}

type copier struct {
	ctx      context.Context
	to       *os.Root
	readable func(path string) bool
	files    int
	bytes    int64
}

// copy copies the entry at path, which lies in dir. Links are copied as links.
func (c *copier) copy(dir *os.Root, path, target string) error {
	c.files++
	if c.files > maxSeedFiles {
		return fmt.Errorf("there are more files than the limit of %d", maxSeedFiles)
	}
	if c.ctx.Err() != nil || !c.readable(path) {
		return c.ctx.Err()
	}
	name := filepath.Base(path)
	info, err := dir.Lstat(name)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return c.copyDir(dir, path, target)
	case info.Mode().IsRegular():
		return c.copyFile(dir, info, target)
	case info.Mode()&fs.ModeSymlink != 0:
		link, err := dir.Readlink(name)
		if err != nil {
			return err
		}
		return unlessExists(c.to.Symlink(link, target))
	}
	return nil // sockets, pipes and devices hold nothing
}

func (c *copier) copyDir(parent *os.Root, path, target string) error {
	dir, err := enter(parent, filepath.Base(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unlessExists(c.to.Mkdir(target, 0o755)); err != nil {
		return err
	}
	entries, err := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if err := c.copy(dir, filepath.Join(path, entry.Name()), filepath.Join(target, entry.Name())); err != nil {
			return err
		}
	}
	return err
}

func (c *copier) copyFile(dir *os.Root, info fs.FileInfo, target string) error {
	c.bytes += info.Size()
	if c.bytes > maxSeedBytes {
		return fmt.Errorf("the files are larger than the limit of %d GiB", maxSeedBytes>>30)
	}
	from, err := dir.OpenFile(info.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	if opened, err := from.Stat(); err != nil || !os.SameFile(info, opened) {
		return fmt.Errorf("%s changed while it was being copied", from.Name())
	}
	if err := c.to.Remove(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	to, err := c.to.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, io.LimitReader(from, info.Size()))
	return errors.Join(err, to.Close())
}

func unlessExists(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// openDir opens a directory whose path was judged with its links followed, and
// so follows none: one that is there now was planted since.
func openDir(path string, create bool) (*os.Root, error) {
	parentPath, name := filepath.Dir(path), filepath.Base(path)
	if parentPath == path {
		return os.OpenRoot(path)
	}
	parent, err := openDir(parentPath, create)
	if errors.Is(err, fs.ErrPermission) && !owned(parentPath) {
		return os.OpenRoot(path) // such as a /home that can be entered but not listed
	} else if err != nil {
		return nil, err
	}
	defer parent.Close()
	if _, err := parent.Lstat(name); create && errors.Is(err, fs.ErrNotExist) {
		if err := unlessExists(parent.Mkdir(name, 0o700)); err != nil {
			return nil, fmt.Errorf("in %s: %w", parentPath, err)
		}
	}
	return enter(parent, name)
}

// owned reports whether this user, and so a jail, could have changed a directory.
func owned(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return true
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return !ok || int(stat.Uid) == os.Getuid() || info.Mode().Perm()&0o022 != 0
}

func enter(parent *os.Root, name string) (*os.Root, error) {
	info, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		dir, err := parent.OpenRoot(name)
		if err != nil {
			return nil, err
		}
		if opened, err := dir.Stat("."); err == nil && os.SameFile(info, opened) {
			return dir, nil
		}
		_ = dir.Close() // only read
	}
	return nil, fmt.Errorf("%s is a link or a file, where a directory is needed", filepath.Join(parent.Name(), name))
}
