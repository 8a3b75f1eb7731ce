// Package home keeps the private homes, each of which lasts for one workspace, seat or server.
package home

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/usher/usher/internal/sys/dirs"
)

// Each private home is homes/KEY/home. Beside it, out of the sandbox's reach,
// a label says whose it is. Every sandbox that uses it holds a shared lock on
// the label.
const (
	labelName    = "label.json"
	labelVersion = 1
)

type label struct {
	Version int    `json:"version"`
	Owner   string `json:"owner"`
}

func homesDir(d dirs.Dirs) string { return filepath.Join(d.Live(), "homes") }

// Path returns the directory that backs an owner's private home.
func Path(d dirs.Dirs, owner string) string {
	return filepath.Join(homesDir(d), dirs.Key(owner), "home")
}

// Claim makes an owner's home, and keeps it from being removed until closed.
func Claim(d dirs.Dirs, owner string) (io.Closer, error) {
	f, err := lockLabel(filepath.Dir(Path(d, owner)))
	if err != nil {
		return nil, fmt.Errorf("prepare the private home: %w", err)
	}
	if info, err := f.Stat(); err == nil && info.Size() == 0 {
		text, _ := json.Marshal(label{labelVersion, owner})
		_, _ = f.WriteAt(text, 0) // without it, clean shows the directory's name
	}
	_ = os.Chtimes(f.Name(), time.Time{}, time.Now())
	if err := os.Mkdir(Path(d, owner), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		f.Close()
		return nil, fmt.Errorf("prepare the private home: %w", err)
	}
	return f, nil
}

func lockLabel(dir string) (*os.File, error) {
	for {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		f, err := os.OpenFile(filepath.Join(dir, labelName), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		if err := syscall.Flock(int(f.Fd()), syscall.LOCK_SH); err != nil {
			f.Close()
			return nil, err
		}
		held, _ := f.Stat()
		if now, err := os.Stat(f.Name()); err == nil && os.SameFile(held, now) {
			return f, nil
		}
		f.Close() // clean removed the home while we waited
	}
}

// A Home is the private home of a workspace, a seat or a server.
type Home struct {
	Owner    string    `json:"owner"`
	Path     string    `json:"path"`
	Bytes    int64     `json:"bytes"`
	LastUsed time.Time `json:"lastUsed"`
	Orphaned bool      `json:"orphaned"` // its workspace is gone
}

// List returns the private homes.
func List(d dirs.Dirs) ([]Home, error) {
	entries, err := os.ReadDir(homesDir(d))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	homes := []Home{}
	for _, entry := range entries {
		dir := filepath.Join(homesDir(d), entry.Name())
		l := label{Owner: entry.Name()}
		if text, err := os.ReadFile(filepath.Join(dir, labelName)); err == nil {
			_ = json.Unmarshal(text, &l)
		}
		h := Home{Owner: l.Owner, Path: filepath.Join(dir, "home")}
		if info, err := os.Stat(filepath.Join(dir, labelName)); err == nil {
			h.LastUsed = info.ModTime()
		}
		_, statErr := os.Stat(h.Owner)
		h.Orphaned = filepath.IsAbs(h.Owner) && errors.Is(statErr, fs.ErrNotExist)
		_ = filepath.WalkDir(h.Path, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if info, err := entry.Info(); err == nil {
					h.Bytes += info.Size()
				}
			}
			return nil // a size that leaves out what is unreadable will do
		})
		homes = append(homes, h)
	}
	return homes, err
}

// Remove deletes the home, unless a sandbox is using it.
func (h Home) Remove() error {
	dir := filepath.Dir(h.Path)
	f, err := os.OpenFile(filepath.Join(dir, labelName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return fmt.Errorf("the home of %s is in use; end its sandboxes first (see usher ps)", h.Owner)
	}
	// Go's module cache, for one, is made of read-only directories.
	_ = filepath.WalkDir(h.Path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil // RemoveAll reports what is still in the way
	})
	if err := os.RemoveAll(h.Path); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}
