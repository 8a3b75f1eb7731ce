//go:build unix

// Package private prepares a sandbox's own directories from outside, for the
// backends that cannot do so from within the jail.
package private

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/janitor"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Scratch is a directory that ends with its jail. It lies in usher's state,
// which no policy can grant.
type Scratch struct {
	Dir string // a real path

	lock    *os.File
	janitor janitor.Janitor
}

// NewScratch makes one, with an empty Temp.
func NewScratch(env dirs.Environ) (*Scratch, error) {
	d, err := dirs.Find(env)
	if err != nil {
		return nil, err
	}
	s := new(Scratch)
	if err := s.create(filepath.Join(d.State, "tmp")); err != nil {
		s.Close()
		return nil, fmt.Errorf("make the sandbox's temporary directory: %w", err)
	}
	return s, nil
}

func (s *Scratch) create(parent string) (err error) {
	if err = os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	if parent, err = filepath.EvalSymlinks(parent); err != nil {
		return err
	}
	sweep(parent)
	s.Dir = filepath.Join(parent, fmt.Sprintf("%012x", rand.Uint64N(1<<48))) // short, as sockets are made in it
	if err = s.janitor.Add(janitor.Tree, s.Dir); err != nil {
		return err
	}
	if err = os.Mkdir(s.Dir, 0o700); err != nil {
		return err
	}
	if s.lock, err = lock(s.Dir); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(s.Temp(), 0o700), os.Chmod(s.Temp(), os.ModeSticky|0o777))
}

func lock(dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// sweep removes what a power cut left. A new directory may not be locked yet.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < time.Hour {
			continue
		}
		if held, err := lock(filepath.Join(parent, entry.Name())); err == nil {
			_ = janitor.RemoveTree(held.Name()) // the next launch tries again
			held.Close()
		}
	}
}

// Temp returns the directory behind the sandbox's /tmp.
func (s *Scratch) Temp() string { return filepath.Join(s.Dir, "tmp") }

// Source returns the real path that a mount shows, or "" if it shows none.
func (s *Scratch) Source(m jail.Mount) string {
	if m.Kind == jail.Temp {
		return s.Temp()
	}
	return m.Source
}

// RemoveIfOrphaned implements a part of backend.Jail.
func (s *Scratch) RemoveIfOrphaned(socket string) {
	_ = s.janitor.Add(janitor.Socket, socket) // a stale socket is also removed when next seen
}

// Close removes the directory.
func (s *Scratch) Close() error {
	defer s.lock.Close()
	return s.janitor.Close()
}
