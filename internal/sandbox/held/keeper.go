package held

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/git"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/dirs"
)

const maxRecords = 200

// ErrRefused says that a write is of a kind that is not held.
var ErrRefused = errors.New("it is protected")

// A Keeper decides the held writes of one sandbox.
type Keeper struct {
	Store
	// Template gives each request its sandbox, workspace and seat.
	Template request.Request
	// CanMount is false if the jail cannot show copies. Then only what may reach a real file is let through.
	CanMount bool
	// TreeOf returns the work tree that holds a path now, or nil.
	TreeOf func(path string) *git.Tree

	mu      sync.Mutex
	claim   *claim
	closed  bool
	created map[string]bool // the configs of repositories that this sandbox has made
	copies  atomic.Pointer[map[string]string]
}

// Copies returns the copy to mount at each real path. It never waits.
func (k *Keeper) Copies() map[string]string {
	if copies := k.copies.Load(); copies != nil {
		return *copies
	}
	return nil
}

func (k *Keeper) locked(f func(dir string) error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return errors.New("the sandbox is ending")
	}
	dir := ownerDir(k.Dirs, k.Owner)
	return locked(dir, func() error { return f(dir) })
}

// Sync brings the copies up to date with the real files and with the user's answers.
func (k *Keeper) Sync(p *policy.Policy) error {
	if all, err := k.records(); !k.CanMount || len(all)+len(k.Copies()) == 0 {
		return err
	}
	return k.locked(func(dir string) error {
		copies := make(map[string]string)
		defer k.copies.Store(&copies)
		all, failures := records(dir)
		for _, r := range all {
			if p.Holder(r.path()) == nil {
				continue
			}
			if shown, err := k.prepare(r); shown {
				copies[r.path()] = r.copy()
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", r.path(), err))
			}
		}
		return failures
	})
}

// prepare reports whether a copy is to be shown.
func (k *Keeper) prepare(r *record) (bool, error) {
	if err := k.findTree(r); err != nil {
		return false, err
	}
	now, err := r.look()
	if err != nil && k.Copies()[r.path()] != "" { // such as one that has grown too large to review
		return true, nil
	}
	switch {
	case err != nil:
		return false, err
	case now.stale:
		return false, r.unmark()
	case now.real.digest() == r.Base:
		err = r.unmark()
	case len(now.wanted) == 0:
		return false, r.drop()
	default:
		err = now.rebase(now.wanted)
	}
	if err == nil && k.claim == nil {
		k.claim, err = newClaim(path.Dir(r.dir))
	}
	var info fs.FileInfo
	if err == nil {
		info, err = os.Lstat(r.copy())
	}
	if err == nil && len(now.real) == 0 {
		err = makePlaceholder(r.path(), info.IsDir())
	}
	return err == nil, err
}

// findTree notes a repository that has been made around a held file.
func (k *Keeper) findTree(r *record) error {
	if r.Tree != nil {
		return nil
	} else if r.Tree = k.TreeOf(r.path()); r.Tree == nil {
		return nil
	}
	return r.save()
}

// A Write is a question of the gate's, with what usher knows of its path.
type Write struct {
	jail.Question
	Rule policy.Rule
}

// Decide carries out a write, or readies a copy for it. With replan set, the
// jail must be brought up to date before it gets the answer.
func (k *Keeper) Decide(w Write) (answer jail.Answer, replan bool, err error) {
	_, err = os.Lstat(w.Root)
	atTop, missing := w.Path == w.Root, err != nil
	switch hooks := w.Rule.Holding == policy.HoldHooks; {
	case w.Rule.Holding == policy.HoldPointer:
		return decidePointer(w, missing)
	case hooks && atTop && missing && w.Change == jail.MakeDir:
		return jail.Answer{Outcome: jail.Proceed}, false, nil
	case hooks && w.Program == "git" && w.Exclusive && strings.HasSuffix(w.Path, ".sample") && k.Copies()[w.Root] == "":
		return jail.Answer{Outcome: jail.Done}, false, nil // a new repository does without them
	case atTop && w.Change == jail.Relink && !w.Create && k.CanMount:
		return jail.Answer{Errno: syscall.EXDEV}, false, nil // mv then copies it, and removes it
	case atTop && w.Change == jail.Relink, atTop && w.Change == jail.Remove && w.Rule.Holding == policy.HoldConfig, !utf8.ValidString(w.Root):
		return answer, false, ErrRefused
	}
	err = k.locked(func(dir string) (err error) {
		if !k.CanMount {
			answer, err = k.decideWithoutCopy(w)
			return err
		}
		var now state
		if now, replan, err = k.open(dir, w); err == nil {
			answer, err = now.write(w)
			replan = replan || now.Config && w.Change == jail.Replace || w.Change == jail.Remove && atTop
		}
		return err
	})
	return answer, replan, err
}

// decidePointer lets git add and remove worktrees and submodules. A program can
// pass for git, and gains nothing: it never chooses where a pointer leads.
func decidePointer(w Write, missing bool) (_ jail.Answer, replan bool, err error) {
	removes := slices.ContainsFunc(w.Args, func(arg string) bool { return arg == "worktree" || arg == "submodule--helper" })
	switch {
	case w.Program != "git" || w.Path != w.Root:
		err = ErrRefused
	case w.Change == jail.Remove && removes:
		err = paths.Remove(w.Root)
	case w.Change == jail.MakeDir && missing && path.Base(w.Root) == ".git":
		var dir *os.Root
		if dir, err = paths.MakeDir(w.Root); err == nil {
			dir.Close()
		}
	case w.Change != jail.Open || w.Rule.Pointer == "" && !missing:
		err = ErrRefused
	case w.Rule.Pointer == "":
		return jail.Answer{Outcome: jail.Proceed}, false, nil
	case missing:
		err = paths.Replace(w.Root, []byte(w.Rule.Pointer+"\n"), 0o644)
	}
	return jail.Answer{Outcome: jail.Done}, err == nil, err
}

func newRepository(w Write, outside snapshot) *git.NewRepository {
	if w.Rule.Holding != policy.HoldConfig || len(outside) > 0 {
		return nil
	}
	return &git.NewRepository{Git: path.Dir(w.Root), Tree: cmp.Or(w.Rule.Pointer, path.Dir(path.Dir(w.Root)))}
}

func (k *Keeper) decideWithoutCopy(w Write) (jail.Answer, error) {
	if w.Rule.Holding == policy.HoldConfig && w.Change == jail.SetAttributes && k.created[w.Root] {
		return jail.Answer{Outcome: jail.Proceed}, nil // git init tries whether modes work
	} else if w.Rule.Holding != policy.HoldConfig || w.Change != jail.Replace {
		return jail.Answer{}, ErrRefused
	}
	outside, err := take(w.Root)
	if err != nil {
		return jail.Answer{}, err
	}
	if k.created == nil {
		k.created = make(map[string]bool)
	}
	var made *git.NewRepository
	if len(outside) == 0 || k.created[w.Root] {
		made, k.created[w.Root] = newRepository(w, nil), true
	}
	changes := git.Compare(outside["."].data, w.Content)
	if len(changes.Harmless(outside["."].data, made)) < len(changes) {
		return jail.Answer{}, ErrRefused
	}
	text, err := changes.Apply(outside["."].data)
	if err == nil {
		err = (&state{record: &record{Request: request.Request{Target: w.Root}}, real: outside}).writeReal(text)
	}
	return jail.Answer{Outcome: jail.Done}, err
}

// open returns a path's record, with a copy of the real file as it is now.
func (k *Keeper) open(owner string, w Write) (now state, changed bool, err error) {
	dir := owner + "/" + dirs.Key(w.Root)
	r, err := readRecord(dir)
	if err == nil {
		if now, err = r.look(); errors.Is(err, errTooLarge) && k.Copies()[w.Root] != "" {
			return state{record: r}, false, nil
		} else if err != nil || now.real.digest() == r.Base {
			return now, k.Copies()[w.Root] == "", err
		} else if !now.stale && len(now.wanted) > 0 {
			return now, true, now.rebase(now.wanted)
		}
		err = r.unmark()
	} else if entries, _ := os.ReadDir(owner); errors.Is(err, fs.ErrNotExist) && len(entries) < maxRecords {
		err = os.MkdirAll(dir, 0o700)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%d files are held already, which is the limit", maxRecords)
	}
	if err != nil {
		return now, false, err
	}
	now = state{record: &record{Version: formatVersion, Request: k.Template, Config: w.Rule.Holding == policy.HoldConfig, Tree: k.TreeOf(w.Root), dir: dir}}
	if now.real, err = take(w.Root); err != nil {
		return now, false, errors.Join(err, os.RemoveAll(dir))
	}
	r = now.record
	r.New, r.Request.Kind, r.Request.Target, r.Request.Time, r.Request.Count = newRepository(w, now.real), request.Held, w.Root, time.Now(), 1
	r.Request.Reason = fmt.Sprintf("%.40q wrote to a private copy", w.Program)
	if r.Request.ID, err = request.NewID(k.Dirs); err != nil {
		return now, false, err
	}
	start := now.real
	if len(start) == 0 {
		start = snapshot{".": {mode: fs.FileMode(w.Mode) | 0o400, time: time.Now()}}
		if w.Change == jail.MakeDir {
			start = snapshot{".": {mode: fs.ModeDir | fs.FileMode(w.Mode)}}
		}
	}
	now.fresh = len(now.real) == 0
	return now, true, now.rebase(start)
}

// write does to a copy what cannot be done to a mount point.
func (s *state) write(w Write) (jail.Answer, error) {
	var st syscall.Stat_t
	if err := syscall.Lstat(s.copy(), &st); err != nil {
		return jail.Answer{}, err
	}
	done, use := jail.Answer{Outcome: jail.Done}, jail.Answer{Outcome: jail.UseCopy, Device: uint64(st.Dev), Inode: st.Ino} //nolint:unconvert // the type differs by system
	isDir := st.Mode&syscall.S_IFMT == syscall.S_IFDIR
	switch {
	case w.Path != w.Root, w.Change == jail.SetAttributes:
		return use, nil
	case w.Exclusive && !s.Removed && !s.fresh:
		return jail.Answer{Errno: syscall.EEXIST}, nil
	case s.Removed && !w.Create:
		return jail.Answer{Errno: syscall.ENOENT}, nil
	case w.Change == jail.MakeDir:
		return done, nil
	case w.Change == jail.Remove:
		s.ByGit = w.Program == "git"
		return s.remove(isDir)
	case isDir:
		return jail.Answer{Errno: syscall.EISDIR}, nil
	case w.Change == jail.Replace && s.Config:
		return done, s.replaceConfig(w.Content)
	case w.Change == jail.Replace:
		return done, s.rebase(snapshot{".": {mode: fs.FileMode(w.Mode) | 0o400, data: w.Content, time: time.Now()}})
	case s.Removed:
		return use, s.rebase(snapshot{".": {mode: fs.FileMode(w.Mode) | 0o600, time: time.Now()}})
	}
	return use, nil
}

func (s *state) remove(isDir bool) (jail.Answer, error) {
	done := jail.Answer{Outcome: jail.Done}
	if entries, _ := os.ReadDir(s.copy()); len(entries) > 0 {
		return jail.Answer{Errno: syscall.ENOTEMPTY}, nil
	} else if len(s.real) == 0 {
		return done, s.drop()
	} else if isDir {
		return done, nil
	}
	s.Removed = true
	return done, errors.Join(s.unmark(), s.save())
}

// replaceConfig takes the new text for the copy, and its harmless part for the real file.
func (s *state) replaceConfig(text string) error {
	outside := s.real["."].data
	merged, err := git.Compare(outside, text).Harmless(outside, s.New).Apply(outside)
	if err == nil {
		err = s.writeReal(merged)
	}
	if err != nil {
		return err
	}
	return s.rebase(snapshot{".": {mode: cmp.Or(s.real["."].mode, 0o644), data: text, time: time.Now()}})
}

// Close must come after the jail's end.
func (k *Keeper) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed = true; k.claim == nil {
		return nil
	}
	err := locked(k.claim.owner, func() error {
		all, _ := k.records() // tidying reports it
		var failures error
		for _, r := range all {
			failures = errors.Join(failures, k.findTree(r))
		}
		return failures
	})
	return errors.Join(err, k.claim.release())
}

// Paths returns the real paths at which copies are shown.
func (k *Keeper) Paths() []string { return slices.Sorted(maps.Keys(k.Copies())) }
