package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/usher/usher/internal/hub/console"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
)

// The paths of the console's one-time links, each followed by a token.
const (
	SetupPath = console.SetupPath
	LinkPath  = console.LinkPath
)

// withExisting opens a database that must be there, so that a mistyped path is
// not taken for an empty hub.
func withExisting(ctx context.Context, db string, use func(*store.Store) error) error {
	if !store.IsURL(db) {
		if info, err := os.Stat(db); err != nil || info.Size() == 0 {
			return fmt.Errorf("there is no hub database at %s", db)
		}
	}
	return withStore(ctx, db, use)
}

// withHub applies the hub's rules to a database, which must be in their format.
func withHub(ctx context.Context, db string, use func(*core.Hub) error) error {
	return withExisting(ctx, db, func(s *store.Store) error {
		if err := s.RequireLatest(ctx); err != nil {
			return err
		}
		return use(core.New(s, core.Config{}))
	})
}

func withStore(ctx context.Context, db string, use func(*store.Store) error) error {
	s, err := store.Open(ctx, db, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return errors.Join(use(s), s.Close())
}

// Backup writes a snapshot of a database, which may be in use, to a new SQLite
// file. The file appears only when it is whole.
func Backup(ctx context.Context, db, file string) error {
	if _, err := os.Lstat(file); err == nil {
		return fmt.Errorf("%s exists; name a new file", file)
	}
	dir, err := os.MkdirTemp(filepath.Dir(file), ".usher-backup-")
	if err != nil {
		return fmt.Errorf("write %s: %w", file, err)
	}
	defer os.RemoveAll(dir)
	partial := filepath.Join(dir, "hub.db")
	err = withExisting(ctx, db, func(source *store.Store) error {
		if err := source.Backup(ctx, partial); err != nil {
			return fmt.Errorf("write %s: %w", file, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return os.Rename(partial, file)
}

// Restore fills an empty database, of either kind, from a backup.
func Restore(ctx context.Context, file, db string) error {
	// Part of a database that is in use is in its journal, so it is read in place.
	if _, err := os.Stat(file + "-wal"); err == nil || store.IsURL(file) {
		return copyDB(ctx, file, db)
	}
	// Opening a database writes to it, and a backup must stay as it is.
	dir, err := os.MkdirTemp("", "usher-restore-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	scratch := filepath.Join(dir, filepath.Base(file))
	if err := copyFile(file, scratch); err != nil {
		return fmt.Errorf("copy the backup to a temporary file: %w", err)
	}
	return copyDB(ctx, scratch, db)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

func copyDB(ctx context.Context, from, to string) error {
	return withExisting(ctx, from, func(source *store.Store) error {
		return withStore(ctx, to, func(target *store.Store) error { return source.CopyTo(ctx, target) })
	})
}

// Link returns the path of a one-time link that signs a person in. With no
// name that is the first admin; if there is none yet, the link makes one.
func Link(ctx context.Context, db, name string) (path string, err error) {
	err = withHub(ctx, db, func(h *core.Hub) error {
		if name == "" {
			if secret, err := h.NewSetup(ctx); secret != "" || err != nil {
				path = SetupPath + secret
				return err
			}
		}
		secret, err := h.NewLink(ctx, name)
		path = LinkPath + secret
		return err
	})
	return path, err
}

// LockOut ends all of a person's access, until Link lets them back in.
func LockOut(ctx context.Context, db, name string) error {
	return withHub(ctx, db, func(h *core.Hub) error { return h.LockOut(ctx, name) })
}
