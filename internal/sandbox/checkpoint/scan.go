package checkpoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/panics"
)

// Bounds on a scan. What lies past them is skipped and named.
const (
	maxFileSize   = 1 << 30 // but for git's own files, which only the store's size bounds
	maxSparseSize = 64 << 20
	maxDepth      = 128
	maxInDir      = 500_000
	maxEntries    = 5_000_000
	readAttempts  = 3
)

// A scanner records trees. It reaches each name through its directory's
// descriptor, so swapping a directory for a link meanwhile leads it nowhere.
type scanner struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	objects *objects
	name    func(path string) string // for people
	private map[string]bool
	others  []root
	ignorer *ignorer
	workers chan struct{}
	began   time.Time
	user    uint32

	// limit is the size to which the store may grow, and diskLimit what the disk allows.
	limit, diskLimit int64
	// counting only counts, and stops at maxCount entries.
	counting bool
	maxCount int64
	// unlock reads what the user owns and has no permission to read.
	unlock bool

	entries, bytes atomic.Int64
	reserved       atomic.Int64 // for files that are being copied
	lacking        atomic.Int64 // for files that had no room, and had at the last scan

	mu      sync.Mutex
	omitted omitter
}

// A place is a name to record.
type place struct {
	dir     int // its directory's descriptor
	dirPath string
	name    string
	device  uint64 // of its directory
	depth   int
	git     bool  // it is in a git directory
	before  entry // at the last scan
	goal    entry // in the checkpoint that the scan is compared with
}

func (p *place) path() string { return filepath.Join(p.dirPath, p.name) }

func isDir(st *unix.Stat_t) bool     { return st.Mode&unix.S_IFMT == unix.S_IFDIR }
func isRegular(st *unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFREG }

func stampOf(st *unix.Stat_t) stamp { return stamp{st.Ino, st.Mtim.Nano(), st.Ctim.Nano()} }

func (t *session) newScanner(all guards) *scanner {
	s := &scanner{
		objects: t.objects, name: t.name, private: make(map[string]bool), workers: make(chan struct{}, 2*runtime.GOMAXPROCS(0)),
		began: time.Now(), user: uint32(os.Geteuid()), diskLimit: math.MaxInt64, maxCount: maxEntries, unlock: t.unlocked,
	}
	s.ctx, s.fail = context.WithCancelCause(t.ctx)
	for _, g := range all {
		for _, path := range g.Private {
			s.private[string(path)] = true
		}
	}
	// The agent needs the disk more than its checkpoints do.
	var disk unix.Statfs_t
	if unix.Statfs(t.dir, &disk) == nil && disk.Blocks > 0 {
		s.diskLimit = t.objects.used.Load() + int64(disk.Bavail)*int64(disk.Bsize)/2 //nolint:unconvert // the types differ by system
	}
	s.limit = min(t.Limits.orDefault().Bytes, s.diskLimit)
	return s
}

// scanRoot returns the entry of a root as it is now.
func (s *scanner) scanRoot(r root, before, goal entry) (entry, error) {
	path := string(r.Path)
	p := place{dirPath: filepath.Dir(path), name: filepath.Base(path), git: r.Git, before: before, goal: goal}
	var err error
	if p.dir, err = openPath(p.dirPath, searchOnly); errors.Is(err, fs.ErrNotExist) {
		return entry{}, nil
	} else if err != nil {
		return s.skip(&p, unreadable), nil
	}
	defer unix.Close(p.dir)
	var st unix.Stat_t
	if unix.Fstatat(p.dir, p.name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return entry{}, nil
	}
	s.ignorer = &ignorer{top: workTree(path), read: readSmall}
	e := s.record(&p, &st)
	return e, context.Cause(s.ctx)
}

func (s *scanner) skip(p *place, why reason) entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.omitted.add(s.name(p.path()), why.String())
	return entry{name: p.name, kind: skipped, why: why}
}

// failed turns an error in reading into an entry.
func (s *scanner) failed(p *place, err error) entry {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return entry{}
	case errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ENXIO), errors.Is(err, unix.EINVAL):
		return s.skip(p, changing) // it is no longer of the same kind
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		s.fail(err)
	}
	return s.skip(p, unreadable)
}

func entryOf(name string, kind entryKind, st *unix.Stat_t) entry {
	return entry{name: name, kind: kind, mode: uint32(st.Mode) & 0o7777, uid: st.Uid, gid: st.Gid} //nolint:unconvert // the type differs by system
}

func (s *scanner) record(p *place, st *unix.Stat_t) entry {
	s.entries.Add(1)
	switch {
	case len(p.dirPath)+len(p.name) >= maxPath || p.depth > maxDepth:
		return s.skip(p, tooDeep)
	case len(s.private) > 0 && s.private[p.path()]:
		return s.skip(p, private)
	case st.Mtim.Nano() == paths.PlaceholderTime.UnixNano() && p.depth > 0 && s.isPlaceholder(p, st):
		return entry{}
	case isDir(st):
		return s.unlocked(p, st, 0o500, s.recordDir)
	case isRegular(st) && p.before.kind == regular && p.before.stamp == stampOf(st) && p.before.size == st.Size:
		return p.before
	case isRegular(st):
		return s.unlocked(p, st, 0o400, s.recordFile)
	case st.Mode&unix.S_IFMT != unix.S_IFLNK:
		return s.skip(p, special)
	}
	target := make([]byte, maxPath+1)
	n, err := unix.Readlinkat(p.dir, p.name, target)
	if err != nil {
		return s.failed(p, err)
	}
	return entry{name: p.name, kind: symlink, uid: st.Uid, gid: st.Gid, target: string(target[:n])}
}

// unlocked calls record, and for that time gives the owner the permissions that
// it needs, if the scan is for an undo: chmod 0 must not put a directory beyond one.
func (s *scanner) unlocked(p *place, st *unix.Stat_t, needed uint32, record func(*place, *unix.Stat_t) entry) entry {
	mode := entryOf("", absent, st).mode
	if !s.unlock || mode&needed == needed || st.Uid != s.user || p.goal.kind == skipped || chmodAt(p.dir, p.name, mode|needed) != nil {
		return record(p, st)
	}
	e := record(p, st)
	if chmodAt(p.dir, p.name, mode) == nil && (e.kind == regular || e.kind == directory) {
		e.mode, e.stamp = mode, stamp{}
	}
	return e
}

func (s *scanner) isRebuildable(p *place) bool {
	if p.depth == 0 || p.git || !canRebuild(p.name) || p.goal.kind == directory {
		return false
	}
	// Python's tools put a .gitignore that says * into their directories.
	return p.goal.why == rebuildable || s.ignorer.ignores(p.path(), true) || slices.Equal(s.ignorer.rulesOf(p.path()), []ignoreRule{{glob: "**/*"}})
}

func (s *scanner) recordDir(p *place, st *unix.Stat_t) entry {
	device := uint64(st.Dev) //nolint:unconvert // the type differs by system
	switch {
	case len(s.others) > 0 && findRoot(s.others, storedPath(p.path())) != nil:
		return entry{name: p.name, kind: skipped, why: separate}
	case p.depth > 0 && device != p.device:
		return s.skip(p, mounted)
	case s.isRebuildable(p):
		return s.skip(p, rebuildable)
	case s.entries.Load() > s.maxCount:
		return s.skip(p, tooMany)
	}
	fd, err := unix.Openat(p.dir, p.name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return s.failed(p, err)
	}
	dir := os.NewFile(uintptr(fd), p.name)
	defer dir.Close()
	names, err := dir.Readdirnames(maxInDir + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return s.failed(p, err)
	} else if len(names) > maxInDir {
		return s.skip(p, tooMany)
	}
	slices.Sort(names)
	before, damaged := s.objects.children(p.before) // then its files are read again
	goal := before
	if p.goal.kind != directory || p.goal.hash != p.before.hash {
		goal, _ = s.objects.children(p.goal) // the comparison reports this
	}
	inside := place{dir: fd, dirPath: p.path(), device: device, depth: p.depth + 1, git: p.git || p.name == ".git"}
	found, err := s.recordAll(inside, names, before, goal)
	if err != nil {
		return s.failed(p, err)
	}
	e := entryOf(p.name, directory, st)
	switch {
	case s.counting || s.ctx.Err() != nil:
	case p.before.kind == directory && damaged == nil && slices.Equal(found, before):
		e.hash = p.before.hash
	default:
		data := found.encode()
		if e.hash = sha256.Sum256(data); damaged != nil || !s.objects.has(e.hash, int64(len(data))) {
			if err := s.objects.put(e.hash, data); err != nil {
				s.fail(err)
			}
		}
	}
	return e
}

// recordAll records the names in one directory. Idle workers take subdirectories.
func (s *scanner) recordAll(in place, names []string, before, goal listing) (listing, error) {
	found := make(listing, len(names))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	p, st := new(place), new(unix.Stat_t)
	for i, name := range names {
		if s.ctx.Err() != nil {
			break
		}
		if in.git && strings.HasSuffix(name, ".lock") {
			continue // put back, it would make git refuse to work
		}
		*p = in
		p.name, p.before, p.goal = name, before.find(name), goal.find(name)
		if err := unix.Fstatat(p.dir, name, st, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.EACCES) {
			return nil, err
		} else if err != nil {
			found[i] = s.failed(p, err)
			continue
		}
		if !isDir(st) || !s.takeWorker() {
			found[i] = s.record(p, st)
			continue
		}
		p, st := *p, *st
		helpers.Go(func() {
			defer func() { <-s.workers }()
			defer panics.Recover(func(bug *panics.Error) { s.fail(bug) })
			found[i] = s.record(&p, &st)
		})
	}
	helpers.Wait()
	return slices.DeleteFunc(found, func(e entry) bool { return e.kind == absent }), nil
}

func (s *scanner) takeWorker() bool {
	select {
	case s.workers <- struct{}{}:
		return true
	default:
		return false
	}
}

func tooLarge(st *unix.Stat_t, git bool) reason {
	switch {
	case st.Size > maxSparseSize && st.Blocks*512 < st.Size/16:
		return sparse
	case st.Size > maxFileSize && !git:
		return huge
	}
	return 0
}

func (s *scanner) recordFile(p *place, st *unix.Stat_t) entry {
	if why := tooLarge(st, p.git); why != 0 {
		return s.skip(p, why)
	}
	if s.counting {
		s.bytes.Add(st.Size)
		return entryOf(p.name, regular, st)
	}
	// O_NONBLOCK, as the name may be a FIFO's by now.
	fd, err := unix.Openat(p.dir, p.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return s.failed(p, err)
	}
	f := os.NewFile(uintptr(fd), p.name)
	defer f.Close()
	for range readAttempts {
		var opened, read unix.Stat_t
		if unix.Fstat(fd, &opened) != nil || !isRegular(&opened) || tooLarge(&opened, p.git) != 0 {
			break
		}
		e := entryOf(p.name, regular, &opened)
		e.size, e.stamp = opened.Size, stampOf(&opened)
		why := s.store(f, &e)
		if why == noRoom && p.before.why != noRoom {
			s.lacking.Add(onDisk(e.size))
		}
		if why != 0 && why != changing {
			return s.skip(p, why)
		}
		if why == 0 && unix.Fstat(fd, &read) == nil && stampOf(&read) == e.stamp && read.Size == e.size {
			if s.tooRecent(e.stamp) {
				e.stamp = stamp{}
			}
			return e
		}
	}
	return s.skip(p, changing)
}

// tooRecent reports whether a file could change again and keep its stamp,
// because the file system's clock has not ticked since.
func (s *scanner) tooRecent(st stamp) bool {
	tick := 20 * time.Millisecond
	if st.changed%1e7 == 0 {
		tick = 2 * time.Second // one that keeps no finer times
	}
	return st.changed >= s.began.Add(-tick).UnixNano()
}

// store saves a file's content and sets the entry's hash, or says why it cannot.
func (s *scanner) store(f *os.File, e *entry) reason {
	var err error
	if e.size <= smallFile {
		buffer := buffers.Get().(*[smallFile]byte)
		defer buffers.Put(buffer)
		data := buffer[:e.size]
		if _, err := f.ReadAt(data, 0); errors.Is(err, io.EOF) {
			return changing
		} else if err != nil {
			return unreadable
		}
		if e.hash = sha256.Sum256(data); s.objects.has(e.hash, e.size) {
			return 0
		} else if s.objects.used.Load()+onDisk(e.size) > s.limit {
			return noRoom
		}
		err = s.objects.put(e.hash, data)
	} else {
		// A tenth of the store is kept for small files, which are mostly the source.
		defer s.reserved.Add(-e.size)
		if s.reserved.Add(e.size)+s.objects.used.Load() > s.limit/10*9 {
			return s.known(f, e)
		}
		e.hash, err = s.objects.addFile(f, e.size)
	}
	if err != nil {
		s.fail(err)
		return noRoom
	}
	return 0
}

// known finds a large file in a store that has no room for a copy. It reads no
// more in one scan than the store could hold.
func (s *scanner) known(f *os.File, e *entry) reason {
	if s.bytes.Add(e.size) > s.objects.used.Load() {
		return noRoom
	}
	sum := sha256.New()
	if _, err := copyBuffered(sum, io.NewSectionReader(f, 0, e.size)); err != nil {
		return unreadable
	}
	if e.hash = hash(sum.Sum(nil)); !s.objects.has(e.hash, e.size) {
		return noRoom
	}
	return 0
}

// isPlaceholder reports whether a name with a placeholder's time is as empty as one.
func (s *scanner) isPlaceholder(p *place, st *unix.Stat_t) bool {
	entries, err := survey.ReadDir(p.path(), 1)
	return isRegular(st) && st.Size <= int64(len("{}\n")) || err == nil && len(entries) == 0
}
