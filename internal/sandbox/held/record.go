// Package held keeps the private copies to which a sandbox's writes to
// protected files go, until the user approves or denies them.
package held

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/jail/janitor"
	"github.com/usher/usher/internal/policy/git"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/statefile"
)

// Each workspace or seat has a directory in held/ in usher's state. It holds:
//
//	lock            taken for each change
//	in-use          locked, shared, by each sandbox that has copies mounted
//	KEY/record.json one held file or directory
//	KEY/copy        what sandboxes see in its place
//	KEY/base        for a repository's config, the real text that the copy began as

const formatVersion = 1

// A record is a protected path that has a copy. It is a request only while the two differ.
type record struct {
	Version int             `json:"version"`
	Request request.Request `json:"request"`
	Base    string          `json:"base"` // the digest of the real file that the copy began as
	// Removed stands for the removal of a file. A mount point cannot go, so it still shows.
	Removed bool               `json:"removed,omitempty"`
	ByGit   bool               `json:"byGit,omitempty"` // which, finding the file there, takes it back without a write
	Config  bool               `json:"config,omitempty"`
	New     *git.NewRepository `json:"new,omitempty"`
	Tree    *git.Tree          `json:"tree,omitempty"`    // the work tree that holds it
	Skipped [][]byte           `json:"skipped,omitempty"` // the entries whose skip-worktree bit usher has set

	dir string
}

func (r *record) path() string { return r.Request.Target }
func (r *record) copy() string { return r.dir + "/copy" }
func (r *record) save() error  { return statefile.WriteCache(r.dir+"/record.json", r) }

func readRecord(dir string) (*record, error) {
	r := &record{dir: dir}
	if err := statefile.Read(dir+"/record.json", r); err != nil {
		return nil, err
	}
	return r, statefile.CheckVersion(dir+"/record.json", r.Version, formatVersion)
}

// records returns those of one owner, and the errors of those that cannot be read.
func records(owner string) (all []*record, failures error) {
	entries, _ := os.ReadDir(owner) // most owners have none
	for _, e := range entries {
		if !e.IsDir() {
			continue
		}
		if r, err := readRecord(owner + "/" + e.Name()); err == nil {
			all = append(all, r)
		} else if !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	return all, failures
}

func locked(owner string, f func() error) error {
	unlock, err := statefile.Lock(owner + "/lock")
	for try := 0; try < 10 && errors.Is(err, statefile.ErrLocked); try++ {
		unlock, err = statefile.Lock(owner + "/lock")
	}
	if err != nil {
		return fmt.Errorf("lock the held files: %w", err)
	}
	defer unlock()
	return f()
}

// A state is a record with the files as they are now.
type state struct {
	*record
	real   snapshot
	wanted snapshot // what an approval would make of it
	// stale says that the real file has changed under a held change.
	stale bool
	fresh bool // the copy has just been made, for a name that was missing
}

func (s state) pending() bool { return len(s.wanted.differences(s.real)) > 0 }

func (r *record) look() (s state, err error) {
	s.record = r
	if s.real, err = take(r.path()); err != nil {
		return s, err
	}
	if s.wanted, err = take(r.copy()); err != nil {
		return s, err
	}
	if r.Config {
		base, _ := os.ReadFile(r.dir + "/base") // then everything in the copy is held
		outside := s.real["."]
		changes := git.Compare(string(base), s.wanted["."].data).Without(git.Compare(string(base), outside.data))
		text, err := changes.Apply(outside.data)
		if s.wanted = s.real; len(changes) > 0 {
			s.wanted = snapshot{".": {mode: cmp.Or(outside.mode, 0o644), data: text}}
		}
		return s, err
	}
	if r.Removed && (!r.ByGit || !r.tracked()) {
		s.wanted = snapshot{}
	}
	if s.wanted.digest() == r.Base {
		s.wanted = s.real
	}
	s.stale = s.pending() && s.real.digest() != r.Base
	return s, nil
}

// rebase makes the copy show these files, as a change to the real ones.
func (s *state) rebase(wanted snapshot) error {
	s.wanted, s.Base, s.Removed, s.stale = wanted, s.real.digest(), false, false
	if err := wanted.fill(s.copy()); err != nil {
		return err
	}
	if s.Config {
		if err := overwrite(s.dir+"/base", s.real["."].data); err != nil {
			return err
		}
	}
	return errors.Join(s.unmark(), s.save())
}

func (r *record) drop() error {
	return errors.Join(r.unmark(), removePlaceholder(r.path()), janitor.RemoveTree(r.dir))
}

// inTree returns a path within the record as git names it.
func (r *record) inTree(rel string) string {
	return path.Join(strings.TrimPrefix(r.path(), r.Tree.Top+"/"), rel)
}

func (r *record) tracked() bool {
	if r.Tree == nil {
		return false
	}
	index, err := r.Tree.ReadIndex()
	return err == nil && index.Tracks(r.inTree("."))
}

// mark keeps git outside from committing the real files over what was committed inside.
func (s state) mark() error {
	if s.Tree == nil {
		return nil
	}
	var gone []string
	outside := make(map[string]file)
	for _, rel := range s.wanted.differences(s.real) {
		if outside[s.inTree(rel)] = s.real[rel]; s.wanted[rel].mode == 0 {
			gone = append(gone, s.inTree(rel))
		}
	}
	var unsaved error
	err := s.Tree.EditIndex(func(x *git.Index) (edited bool) {
		for i, e := range x.Entries {
			f, held := outside[e.Path]
			if held && !e.Skip && (f.mode == 0 || !x.Holds(&e, []byte(f.data)) || uint32(f.mode)&0o100 != e.Stat[git.StatMode]&0o100) {
				x.Entries[i].Skip, s.Skipped, edited = true, append(s.Skipped, []byte(e.Path)), true
			}
		}
		unsaved = s.save() // first, so that no bit is ever set unrecorded
		return edited && unsaved == nil
	})
	return errors.Join(err, unsaved, s.Tree.Exclude(s.inTree("."), gone))
}

// unmark lets git see the files again. One that only seems to be there stays ignored.
func (r *record) unmark() error {
	if r.Tree == nil {
		return nil
	}
	var ignored []string
	if r.Removed {
		ignored = []string{r.inTree(".")}
	}
	if _, err := os.Lstat(r.Tree.Git); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := r.Tree.Exclude(r.inTree("."), ignored); err != nil || len(r.Skipped) == 0 {
		return err
	}
	err := r.Tree.EditIndex(func(x *git.Index) bool {
		for i, e := range x.Entries {
			x.Entries[i].Skip = e.Skip && !slices.ContainsFunc(r.Skipped, func(ours []byte) bool { return string(ours) == e.Path })
		}
		return true
	})
	if err != nil {
		return err
	}
	r.Skipped = nil
	return r.save()
}

// writeReal replaces a real config.
func (s *state) writeReal(text string) (err error) {
	if text == s.real["."].data {
		return nil
	}
	if err = paths.Replace(s.path(), []byte(text), cmp.Or(s.real["."].mode, 0o644)); err == nil {
		s.real, err = take(s.path())
	}
	return err
}
