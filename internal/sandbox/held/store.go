package held

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

// A Store is the held files of every workspace and seat. It implements request.Store.
type Store struct {
	Dirs dirs.Dirs
	// Owner, if set, limits it to one workspace or seat.
	Owner string
}

func ownerDir(d dirs.Dirs, owner string) string {
	return filepath.Join(d.Live(), "held", dirs.Key(owner))
}

func (s Store) records() (all []*record, failures error) {
	if s.Owner != "" {
		return records(ownerDir(s.Dirs, s.Owner))
	}
	top := path.Dir(ownerDir(s.Dirs, ""))
	owners, _ := os.ReadDir(top) // missing until something is held
	for _, owner := range owners {
		found, err := records(top + "/" + owner.Name())
		all, failures = append(all, found...), errors.Join(failures, err)
	}
	return all, failures
}

// List implements request.Store.
func (s Store) List() (found []request.Request, _ error) {
	all, err := s.records()
	for _, r := range all {
		if state, err := r.look(); err != nil || state.pending() { // Show reports the error
			found = append(found, r.Request)
		}
	}
	return found, err
}

// with calls f with a record, and the error of looking at its files.
func (s Store) with(id string, f func(state, error) error) error {
	all, _ := s.records()
	i := slices.IndexFunc(all, func(r *record) bool { return r.Request.ID == id })
	if i < 0 {
		return request.Stale(id)
	}
	return locked(path.Dir(all[i].dir), func() error {
		r, err := readRecord(all[i].dir)
		if err != nil || r.Request.ID != id {
			return request.Stale(id)
		}
		return f(r.look())
	})
}

// Show implements request.Store.
func (s Store) Show(id string) (review request.Review, _ error) {
	return review, s.with(id, func(now state, err error) error {
		if err = now.objection(err); err == nil {
			review = now.review()
		}
		return err
	})
}

func (s state) objection(unread error) error {
	at, deny := printable.Quote(s.path()), "usher deny "+s.Request.ID
	switch {
	case unread != nil:
		return fmt.Errorf("the change to %s cannot be shown: %w; to discard it, run: %s", at, unread, deny)
	case s.stale:
		return fmt.Errorf("%s has changed since the sandbox wrote its version, which is in %s; take what you want of that, then run: %s", at, s.copy(), deny)
	}
	return nil
}

func (s state) review() request.Review {
	var text strings.Builder
	for _, rel := range s.wanted.differences(s.real) {
		at, from, to := printable.Quote(path.Join(s.path(), rel)), s.real[rel], s.wanted[rel]
		fmt.Fprintf(&text, "--- %s (%s)\n+++ %s (%s)\n", at, from.describe(), at, to.describe())
		if strings.ContainsRune(from.data+to.data, 0) {
			fmt.Fprintf(&text, "binary: %d bytes become %d\n", len(from.data), len(to.data))
		} else if _, hunks, differ := strings.Cut(string(diff.Diff("a", []byte(from.data), "b", []byte(to.data))), "\n@@"); differ {
			text.WriteString("@@" + hunks)
		}
	}
	review := request.Review{Text: text.String(), Digest: fmt.Sprintf("%.16x", sha256.Sum256([]byte(s.real.digest()+s.wanted.digest())))}
	review.Tracked = s.Removed && s.ByGit || s.tracked()
	return review
}

func (f file) describe() string {
	switch {
	case f.identity() == "":
		return "no file"
	case f.mode&fs.ModeSymlink != 0:
		return "a link"
	case f.mode&0o100 != 0:
		return "executable"
	}
	return "a file"
}

// Apply implements request.Store.
func (s Store) Apply(a request.Answer) error {
	return s.with(a.ID, func(now state, err error) error {
		if err := now.objection(err); err != nil {
			return err
		} else if a.Digest != now.review().Digest {
			return fmt.Errorf("that is not the change as it is now, so nothing was applied; to see it, run: usher approve %s", a.ID)
		}
		if now.Config {
			lock, err := os.OpenFile(now.path()+".lock", os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return fmt.Errorf("another git is changing the config: %w", err)
			}
			defer paths.Remove(lock.Name()) //nolint:errcheck // git then says to remove it
			defer lock.Close()
		}
		if err := now.wanted.applyTo(now.path(), now.real); err != nil {
			return err
		}
		return s.settle(now)
	})
}

// Drop implements request.Store.
func (s Store) Drop(id string) error {
	return s.with(id, func(now state, _ error) error { return s.settle(now) })
}

// settle makes the copy match the real file. It stays while a sandbox has it mounted.
func (s Store) settle(now state) (err error) {
	now.Removed = false
	if now.real, err = take(now.path()); err != nil || len(now.real) == 0 || !inUse(path.Dir(now.dir)) {
		return now.drop()
	}
	id, err := request.NewID(s.Dirs)
	now.Request.ID = id
	return cmp.Or(err, now.rebase(now.real))
}
