// Package checkpoint records a workspace as an agent works in it, shows what
// changed, and puts an earlier state back.
//
// A sandbox wrote the files, and this package reads and writes them with the
// user's rights. So it follows no link, and it never runs git: a repository is
// recorded as the files that it is made of.
package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/statefile"
)

// A store is the directory checkpoints/KEY in usher's state. It holds:
//
//	index.json  the checkpoints, replaced in one step once their objects exist
//	objects/    file contents, directory listings and guards, named by SHA-256
//	lock        held for as long as either is changed
//	dirty       exists while objects are written that the index does not count
//	run-ID-*    locked by each live run, whose first checkpoint is ID
const (
	formatVersion = 1
	indexName     = "index.json"
	lockName      = "lock"
	dirtyName     = "dirty"
	runPrefix     = "run-"
)

// The errors that callers tell apart.
var (
	ErrNone    = errors.New("this workspace has no checkpoints; they are taken when an agent runs, or with usher run --checkpoint")
	ErrUnknown = errors.New("no such checkpoint")
	ErrChanged = errors.New("files have changed meanwhile")
)

// Limits bound one workspace's store. A zero field means the default.
type Limits struct {
	Bytes int64 `json:"bytes"`
	Days  int   `json:"days"`
}

func (l Limits) orDefault() Limits { return Limits{cmp.Or(l.Bytes, 10<<30), cmp.Or(l.Days, 14)} }

const day = 24 * time.Hour

func (l Limits) age() time.Duration { return time.Duration(l.orDefault().Days) * day }

// A Kind says when a checkpoint was taken.
type Kind string

// The kinds. Their names appear in JSON output.
const (
	Start      Kind = "start"
	Step       Kind = "step"
	End        Kind = "end"
	BeforeUndo Kind = "before-undo"
	AfterUndo  Kind = "after-undo"
)

// A Checkpoint is one recorded state.
type Checkpoint struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Kind    Kind      `json:"kind"`
	Command string    `json:"command,omitempty"` // what ran
	Changes Summary   `json:"changes"`           // since the checkpoint before
	// Outside says that those changes were made while no run was going on.
	Outside bool `json:"outside,omitempty"`
}

// A record is a checkpoint as it is stored.
type record struct {
	Checkpoint
	Roots []root `json:"roots"`
	// Kept marks a state that a run or an undo began with. No sandbox can evict it.
	Kept bool      `json:"kept,omitempty"`
	Seen time.Time `json:"seen"` // when the files were last found like this
}

// A root is a recorded directory that lies in no other.
type root struct {
	Path   storedPath `json:"path"`
	Git    bool       `json:"git,omitempty"` // it is a git directory
	Tree   hash       `json:"tree"`          // a listing whose one entry is the root
	Guards []hash     `json:"guards"`        // of each policy under which it was found like this
}

func findRoot(roots []root, path storedPath) *root {
	if i := slices.IndexFunc(roots, func(r root) bool { return r.Path == path }); i >= 0 {
		return &roots[i]
	}
	return nil
}

type index struct {
	Version   int        `json:"version"`
	Workspace storedPath `json:"workspace"`
	Limits    Limits     `json:"limits"`
	Bytes     int64      `json:"bytes"`
	LastID    int        `json:"lastId"`
	LastRun   string     `json:"lastRun"` // the first checkpoint of the latest run
	Records   []*record  `json:"checkpoints"`
	// Scanned is the latest scan, which tells the next what it need not read.
	Scanned []root    `json:"scanned"`
	LeftOut Omissions `json:"leftOut"` // of the latest checkpoint
}

func (x *index) latest() *record {
	if len(x.Records) == 0 {
		return nil
	}
	return x.Records[len(x.Records)-1]
}

// find returns a checkpoint's place in the list. "" is the start of the last run.
func (x *index) find(id string) (int, error) {
	if len(x.Records) == 0 {
		return 0, ErrNone
	}
	id = cmp.Or(id, x.LastRun)
	if i := slices.IndexFunc(x.Records, func(r *record) bool { return r.ID == id }); i >= 0 {
		return i, nil
	}
	if n, err := strconv.Atoi(id); err == nil && n > 0 && n <= x.LastID {
		return 0, fmt.Errorf("%w: %d was pruned; usher checkpoints lists those that are left", ErrUnknown, n)
	}
	return 0, fmt.Errorf("%w: %.80q; usher checkpoints lists them, and paths go after --", ErrUnknown, id)
}

// A Store holds the checkpoints of one workspace. Any number of processes may use it.
type Store struct {
	dir       string
	workspace string
}

func storesDir(d dirs.Dirs) string { return filepath.Join(d.Live(), "checkpoints") }

// Open returns the store of the workspace with that real path. It creates nothing.
func Open(d dirs.Dirs, workspace string) *Store {
	return &Store{dir: filepath.Join(storesDir(d), dirs.Key(workspace)), workspace: workspace}
}

// Exists reports whether a checkpoint was ever taken, and not removed.
func (s *Store) Exists() bool {
	_, err := os.Stat(s.file(indexName))
	return err == nil
}

func (s *Store) file(name string) string { return filepath.Join(s.dir, name) }

func (s *Store) readIndex() (*index, error) {
	x := &index{Version: formatVersion, Workspace: storedPath(s.workspace)}
	var head struct{ Version int }
	err := statefile.Read(s.file(indexName), &head, x)
	if errors.Is(err, fs.ErrNotExist) {
		return x, nil
	}
	if err == nil || head.Version > formatVersion {
		err = statefile.CheckVersion(s.file(indexName), head.Version, formatVersion)
	}
	if err == nil && slices.Contains(x.Records, nil) {
		err = statefile.Corrupt(s.file(indexName), errors.New("a checkpoint is null"))
	}
	return x, err
}

// A Listing is what a store holds.
type Listing struct {
	Version     int          `json:"version"`
	Checkpoints []Checkpoint `json:"checkpoints"`       // oldest first
	LastRun     string       `json:"lastRun,omitempty"` // what diff and undo go back to by default
	LeftOut     Omissions    `json:"leftOut"`           // of the latest
}

// List returns the checkpoints.
func (s *Store) List() (Listing, error) {
	x, err := s.readIndex()
	if err != nil {
		return Listing{}, err
	}
	list := Listing{Version: 1, Checkpoints: []Checkpoint{}, LastRun: x.LastRun, LeftOut: append(Omissions{}, x.LeftOut...)}
	for _, r := range x.Records {
		list.Checkpoints = append(list.Checkpoints, r.Checkpoint)
	}
	return list, nil
}

// A session is a store while it is locked.
type session struct {
	*Store
	*index
	ctx       context.Context
	objects   *objects
	collected bool // objects have been collected since the store was locked
	unlocked  bool // scans read what the user owns and has no permission to read
}

// update runs f with the store locked. If f or the saving fails, the store is
// left as f last saved it, and the space that was taken since is given back.
func (s *Store) update(ctx context.Context, f func(*session) error) error {
	lock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock(lock)
	t := &session{Store: s, ctx: ctx, objects: &objects{dir: s.file("objects")}}
	if t.index, err = s.readIndex(); err != nil {
		return err
	}
	t.objects.used.Store(t.Bytes)
	marker, err := os.OpenFile(s.file(dirtyName), os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		marker.Close()
	} else if errors.Is(err, fs.ErrExist) { // the last writer was killed
		err = t.collect()
	}
	if err != nil {
		return err
	}
	if err = f(t); err == nil {
		err = t.save()
	}
	if err == nil || t.objects.used.Load() == t.Bytes {
		os.Remove(s.file(dirtyName))
	} else if saved, unread := s.readIndex(); unread == nil && ctx.Err() == nil {
		t.index = saved
		_ = t.collect() // the marker stays, so the next writer tries again
	}
	return err
}

func (t *session) save() error {
	t.Bytes = t.objects.used.Load()
	return statefile.WriteCache(t.file(indexName), t.index)
}

// lock waits for the store's lock, which ends with the process.
func (s *Store) lock(ctx context.Context) (*os.File, error) {
	for {
		if err := os.MkdirAll(s.dir, 0o700); err != nil {
			return nil, err
		}
		f, err := os.OpenFile(s.file(lockName), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		held, _ := f.Stat()
		if now, gone := os.Stat(f.Name()); err == nil && gone == nil && os.SameFile(held, now) {
			return f, nil
		}
		f.Close() // another holds it, or removed the store while we waited
		if err != nil && !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("lock %s: %w", f.Name(), err)
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("another usher is using this workspace's checkpoints: %w", context.Cause(ctx))
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// unlock does not leave it to Close, as a child that is being forked may hold
// a copy of the descriptor.
func unlock(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	f.Close()
}

// liveRuns returns the first checkpoint of each run that is going on. The
// caller holds the store's lock.
func (s *Store) liveRuns() (firsts []string) {
	entries, _ := os.ReadDir(s.dir) // we have just locked a file in it
	for _, e := range entries {
		if rest, ok := strings.CutPrefix(e.Name(), runPrefix); !ok {
			continue
		} else if statefile.Locked(s.file(e.Name())) {
			id, _, _ := strings.Cut(rest, "-")
			firsts = append(firsts, id)
		} else {
			os.Remove(s.file(e.Name()))
		}
	}
	return firsts
}
