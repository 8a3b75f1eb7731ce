package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/usher/usher/internal/sys/dirs"
)

// A run begins with at most trimmedCount checkpoints in the store, and its
// steps then give way so that there are never more than maxCount.
const (
	trimmedCount = 300
	maxCount     = 500
)

// evict removes up to n checkpoints that fit, oldest first, and reports whether
// there were any. The latest stays, as does the first of the latest run and of
// each live one.
func (t *session) evict(n int, fits func(*record) bool) bool {
	pinned, count, outside := append(t.liveRuns(), t.LastRun), len(t.Records), false
	latest := t.latest()
	t.Records = slices.DeleteFunc(t.Records, func(r *record) bool {
		if n > 0 && r != latest && !slices.Contains(pinned, r.ID) && fits(r) {
			n, outside = n-1, outside || r.Outside
			return true
		}
		r.Outside, outside = r.Outside || outside, false // an undo must still mark the user's own changes
		return false
	})
	return len(t.Records) < count
}

func anyRecord(*record) bool { return true }
func notKept(r *record) bool { return !r.Kept }
func isStep(r *record) bool  { return !r.Kept && r.Kind == Step }

// compact saves the index, and only then removes what it no longer needs.
func (t *session) compact() error {
	if err := t.save(); err != nil {
		return err
	}
	return t.collect()
}

// trim leaves a run that is about to begin a quarter of the store.
func (t *session) trim() error {
	if len(t.Records) > trimmedCount {
		t.evict(len(t.Records)-trimmedCount*9/10, anyRecord)
		if err := t.compact(); err != nil {
			return err
		}
	}
	for t.objects.used.Load() > t.Limits.orDefault().Bytes/4*3 && t.evict(len(t.Records)/4+1, anyRecord) {
		if err := t.compact(); err != nil {
			return err
		}
	}
	return nil
}

// evictSteps makes room for a sandbox's changes, and reports whether to try again.
func (t *session) evictSteps() (bool, error) {
	used, n := t.objects.used.Load(), len(t.Records)/4+1
	if latest := t.latest(); latest != nil {
		t.Scanned = slices.Clone(latest.Roots)
	}
	evicted := t.evict(n, isStep) || t.evict(n, notKept)
	if !evicted && t.collected {
		return false, nil
	}
	err := t.compact()
	return evicted || t.objects.used.Load() < used, err
}

func (t *session) limitCount() error {
	const n = maxCount / 10
	if len(t.Records) > maxCount && (t.evict(n, isStep) || t.evict(n, notKept)) {
		return t.compact()
	}
	return nil
}

// expire removes old checkpoints. It waits until one is a day overdue, so that
// it need not search the store after each run.
func (t *session) expire() error {
	olderThan := func(age time.Duration) func(*record) bool {
		return func(r *record) bool { return time.Since(r.Seen) > age }
	}
	if age := t.Limits.age(); slices.ContainsFunc(t.Records, olderThan(age+day)) && t.evict(len(t.Records), olderThan(age)) {
		return t.compact()
	}
	return nil
}

// collect removes each object that the index does not lead to, and counts the rest.
func (t *session) collect() error {
	t.collected = true
	needed, walked := make(map[hash]struct{}), make(map[hash]bool)
	var mark func(e entry) error
	mark = func(e entry) error {
		if needed[e.hash] = struct{}{}; e.kind != directory || walked[e.hash] {
			return nil
		}
		walked[e.hash] = true
		children, err := t.objects.children(e)
		if errors.As(err, new(*fs.PathError)) { // it may be readable next time, unlike a damaged one
			return err
		}
		for _, child := range children {
			if err := mark(child); err != nil {
				return err
			}
		}
		return context.Cause(t.ctx)
	}
	for _, rec := range append([]*record{{Roots: t.Scanned}}, t.Records...) {
		for _, r := range rec.Roots {
			for _, h := range r.Guards {
				needed[h] = struct{}{}
			}
			if err := mark(entry{kind: directory, hash: r.Tree}); err != nil {
				return err
			}
		}
	}
	var used int64
	err := filepath.WalkDir(t.objects.dir, func(path string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		var h hash
		misnamed := h.UnmarshalText([]byte(filepath.Base(filepath.Dir(path)) + file.Name()))
		if _, ok := needed[h]; !ok || misnamed != nil {
			return os.Remove(path)
		}
		info, err := file.Info()
		if err == nil {
			used += onDisk(info.Size())
		}
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	t.objects.used.Store(used)
	return nil
}

// A Usage describes one workspace's store.
type Usage struct {
	Workspace string    `json:"workspace"`
	Path      string    `json:"path"`
	Count     int       `json:"count"`
	Bytes     int64     `json:"bytes"`
	LastUsed  time.Time `json:"lastUsed"`
	Orphaned  bool      `json:"orphaned"` // its workspace is gone
}

func eachStore(d dirs.Dirs) ([]*Store, error) {
	entries, err := os.ReadDir(storesDir(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var stores []*Store
	for _, e := range entries {
		if e.IsDir() {
			stores = append(stores, &Store{dir: filepath.Join(storesDir(d), e.Name()), workspace: e.Name()})
		}
	}
	return stores, err
}

// lastUsed returns when the store was last locked for a change.
func (s *Store) lastUsed() time.Time {
	if info, err := os.Stat(s.dir); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// Stores describes the store of each workspace.
func Stores(d dirs.Dirs) ([]Usage, error) {
	stores, err := eachStore(d)
	all := []Usage{}
	for _, s := range stores {
		x, _ := s.readIndex() // a damaged one is listed under its directory's name, so that it can be removed
		u := Usage{Workspace: string(x.Workspace), Path: s.dir, Count: len(x.Records), Bytes: x.Bytes, LastUsed: s.lastUsed()}
		_, gone := os.Stat(u.Workspace)
		u.Orphaned = filepath.IsAbs(u.Workspace) && errors.Is(gone, fs.ErrNotExist)
		all = append(all, u)
	}
	return all, err
}

// Remove deletes the store, unless a run is adding to it.
func (u Usage) Remove(ctx context.Context) error {
	s := &Store{dir: u.Path}
	lock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock(lock)
	if len(s.liveRuns()) > 0 {
		return fmt.Errorf("the checkpoints of %s are in use; end its sandboxes first (see usher ps)", u.Workspace)
	}
	// The index goes first, so that an interruption leaves no checkpoint with holes in it.
	if err := os.Remove(s.file(indexName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.RemoveAll(s.file("objects")); err != nil {
		return err
	}
	return os.RemoveAll(s.dir)
}

// Sweep removes the stores in which every checkpoint is too old.
func Sweep(d dirs.Dirs, limits Limits) {
	stores, _ := eachStore(d)
	ctx, cancel := context.WithCancel(context.Background())
	cancel() // one that is locked is in use
	for _, s := range stores {
		if time.Since(s.lastUsed()) > limits.age() {
			_ = Usage{Path: s.dir}.Remove(ctx) // usher clean reports the cause
		}
	}
}
