package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/sys/printable"
)

// A Result says what an undo did.
type Result struct {
	Plan *Plan `json:"plan"`
	// Before is the checkpoint that takes the undo back, or "" if nothing was done.
	Before string   `json:"before,omitempty"`
	Notes  []string `json:"notes,omitempty"`
}

// Undo restores a checkpoint, if approve accepts the plan. It first records the
// present. Nothing else may write to the files meanwhile. If it fails or is
// killed halfway, it can be run again.
func (s *Store) Undo(ctx context.Context, q Query, approve func(*Plan) error) (result Result, err error) {
	err = s.withRecords(ctx, q, func(t *session, records []*record, all guards) error {
		t.unlocked = true
		target := records[0]
		scan := func() (state, error) {
			scanner := t.newScanner(all)
			// The present may be worth more than the limit, which the next run restores.
			scanner.limit = min(2*t.Limits.orDefault().Bytes, scanner.diskLimit)
			found, err := t.scan(scanner, target.Roots, true)
			if err != nil {
				return found, fmt.Errorf("record the present: %w", err)
			}
			return found, nil
		}
		now, err := scan()
		if err != nil {
			return err
		}
		if result.Plan, err = t.plan(q, records, now.roots, all); err != nil {
			return err
		}
		if err := approve(result.Plan); err != nil || result.Plan.Empty() {
			return err
		}
		target.Kept = true
		before, err := t.commit(now, Checkpoint{Kind: BeforeUndo, Outside: len(t.liveRuns()) == 0})
		if err != nil {
			return err
		}
		before.Kept = true
		if err := t.save(); err != nil {
			return err
		}
		result.Before = before.ID
		if err := t.restore(result.Plan.Actions, target.Roots); err != nil {
			return fmt.Errorf("%w\nthe undo is not complete; remove the cause and run it again, or take it back with: usher undo %s", err, before.ID)
		}
		// Without this, a later undo would take this one's writes for the user's own.
		if now, err = scan(); err == nil {
			_, err = t.commit(now, Checkpoint{Kind: AfterUndo})
		}
		if err != nil {
			result.Notes = append(result.Notes, "no checkpoint could be taken afterwards: "+err.Error())
		}
		return nil
	})
	return result, err
}

// draftFile is where a file is written before it takes its place. One that a
// killed undo left is in no checkpoint, so the next undo removes it.
const draftFile = ".usher-undo"

// maxFailures bounds the paths that an error names.
const maxFailures = 10

// A restorer carries out actions. It opens each directory by a path with no
// link in it, and replaces files in place of writing to them, since one may be
// a hard link to a file elsewhere.
type restorer struct {
	*session
	roots   []root
	dir     int
	dirPath string
	// modes holds what to give directories at the end, as one that cannot be
	// written to cannot be filled.
	modes    map[string]uint32
	failures []error
	failed   int
}

func (t *session) restore(actions []Action, roots []root) error {
	r := &restorer{session: t, roots: roots, dir: -1, modes: make(map[string]uint32)}
	defer r.leaveDir()
	for _, a := range actions {
		if a.from.kind == directory && a.from.mode&0o700 != 0o700 {
			r.modes[a.path] = a.from.mode
			r.at(a.path, func(name string) error { return chmodAt(r.dir, name, a.from.mode|0o700) })
		}
	}
	for _, a := range slices.Backward(actions) {
		if a.from.kind != absent { // else its directory may be missing too
			r.at(a.path, func(name string) error { return r.clear(name, a) })
		}
	}
	r.leaveDir()
	for _, a := range actions {
		if a.to.kind != absent {
			r.at(a.path, func(name string) error { return r.create(name, a) })
		}
	}
	r.leaveDir()
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(r.modes))) {
		r.note(path, chmodPath(path, r.modes[path]))
	}
	if r.failed > maxFailures {
		r.failures = append(r.failures, fmt.Errorf("and %d more", r.failed-maxFailures))
	}
	return errors.Join(append(r.failures, context.Cause(t.ctx))...)
}

func chmodPath(path string, mode uint32) error {
	dir, err := openPath(filepath.Dir(path), searchOnly)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return chmodAt(dir, filepath.Base(path), mode)
}

func (r *restorer) note(path string, err error) {
	if err == nil {
		return
	}
	if r.failed++; r.failed <= maxFailures {
		r.failures = append(r.failures, fmt.Errorf("%s: %w", printable.Quote(r.name(path)), err))
	}
}

func (r *restorer) leaveDir() {
	if r.dir >= 0 {
		unix.Close(r.dir)
	}
	r.dir, r.dirPath = -1, ""
}

// at calls f with r.dir open at a path's directory.
func (r *restorer) at(path string, f func(name string) error) {
	if r.ctx.Err() != nil {
		return
	}
	err := r.enter(filepath.Dir(path))
	if err == nil {
		err = f(filepath.Base(path))
	}
	r.note(path, err)
}

func (r *restorer) enter(path string) error {
	if path == r.dirPath {
		return nil
	}
	r.leaveDir()
	fd, err := openPath(path, searchOnly)
	if err != nil {
		return err
	}
	r.dir, r.dirPath = fd, path
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || !overlaps(r.roots, storedPath(path)) {
		return nil //nolint:nilerr // the write that follows reports it
	}
	if mode := entryOf("", directory, &st).mode; mode&0o700 != 0o700 && chmodPath(path, mode|0o700) == nil {
		if _, planned := r.modes[path]; !planned {
			r.modes[path] = mode
		}
	}
	return nil
}

// clear removes what must go, and what a rename could not replace.
func (r *restorer) clear(name string, a Action) (err error) {
	switch {
	case a.from.why == tooMany:
	case a.from.kind == directory && a.to.kind != directory:
		if err = unix.Unlinkat(r.dir, name, unix.AT_REMOVEDIR); err == nil {
			delete(r.modes, a.path)
		}
	case a.from.kind != directory && (a.to.kind == absent || a.to.kind == directory):
		err = unix.Unlinkat(r.dir, name, 0)
	}
	return ignoreMissing(err)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (r *restorer) create(name string, a Action) error {
	if a.to.kind == directory {
		if err := unix.Mkdirat(r.dir, name, 0o700); err == nil {
			r.chown(name, a.to)
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
		r.modes[a.path] = a.to.mode
		return nil
	}
	// No rule hides a draft, so a hidden file is written under its own name.
	draft := draftFile
	if a.hidden && a.to.kind == regular {
		if err := r.objects.copy(io.Discard, a.to.hash); err != nil {
			return err
		}
		draft = name
	}
	err := ignoreMissing(unix.Unlinkat(r.dir, draft, 0))
	if err != nil {
		return err
	}
	if a.to.kind == regular {
		err = r.write(draft, a.to)
	} else if err = unix.Symlinkat(a.to.target, r.dir, draft); err == nil {
		r.chown(draft, a.to)
	}
	if err == nil {
		err = unix.Renameat(r.dir, draft, r.dir, name)
	}
	if err != nil {
		_ = unix.Unlinkat(r.dir, draft, 0) // the first error is the one to report
	}
	return err
}

// chown gives a new name its old owner, where the user may do that.
func (r *restorer) chown(name string, e entry) {
	_ = unix.Fchownat(r.dir, name, int(e.uid), int(e.gid), unix.AT_SYMLINK_NOFOLLOW)
}

func (r *restorer) write(name string, e entry) error {
	fd, err := unix.Openat(r.dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), name)
	if err = r.objects.copy(f, e.hash); err == nil {
		if unix.Fchown(fd, int(e.uid), int(e.gid)) != nil {
			e.mode &^= unix.S_ISUID | unix.S_ISGID // it must not run with the rights of whoever undoes
		}
		err = unix.Fchmod(fd, e.mode)
	}
	return errors.Join(err, f.Close())
}
