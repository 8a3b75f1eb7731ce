package gate

import (
	"cmp"
	"errors"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

const (
	// patience is how long a call waits for usher's decision, before it fails.
	patience = time.Minute
	// courtesy is how long one waits for usher to take note of it.
	courtesy = 2 * time.Second
	// A refusal that is repeated within this time is not reported again.
	reportPace  = 100 * time.Millisecond
	maxReported = 1024
	maxLocks    = 256
)

func (c *Call) match(p *Place) verdict {
	switch {
	case p.Path == "":
		return verdict{action: jail.Protect}
	case len(p.Path) > len(jail.DraftSuffix) && strings.EqualFold(p.Path[len(p.Path)-len(jail.DraftSuffix):], jail.DraftSuffix):
		return verdict{action: jail.Protect, ruled: true}
	}
	r := c.rules.Load()
	v := r.tree().match(p.Path)
	if v.own && p.writable && !r.isOwnMount(p.id) { // a grant whose mount point another sandbox has moved
		return verdict{action: jail.Hide, ruled: true}
	}
	return v
}

// A stamp changes whenever its file does.
type stamp struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

// judge returns the verdict on a write, by rules that are up to date.
func (c *Call) judge(p *Place) (verdict, error) {
	for _, input := range c.rules.Load().Inputs {
		if !within(p.Path, input.Tree) {
			continue
		}
		var st unix.Stat_t
		_ = unix.Lstat(input.Path, &st) // one that is missing has a stamp too
		now := stamp{st.Ino, st.Size, st.Ctim}
		c.mu.Lock()
		before, seen := c.inputs[input.Path]
		c.mu.Unlock()
		if seen && before == now {
			continue
		}
		if answer := c.ask(jail.Question{Topic: jail.Stale, Path: input.Path}, patience); answer.Outcome != jail.Proceed {
			return verdict{}, refusal(answer)
		}
		c.mu.Lock()
		c.inputs[input.Path] = now
		c.mu.Unlock()
	}
	return c.match(p), nil
}

func within(at, dir string) bool {
	rest, ok := strings.CutPrefix(at, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

func (c *Call) ask(q jail.Question, patience time.Duration) jail.Answer {
	defer c.pool.blocked.Add(-1)
	if c.pool.blocked.Add(1) > maxBlocked {
		return jail.Answer{Errno: unix.ENFILE}
	}
	q.Program, q.Args = c.describe()
	answer, answered := c.config.Ask(q, patience)
	if !answered {
		return jail.Answer{Errno: unix.EIO}
	}
	return answer
}

func refusal(a jail.Answer) error { return cmp.Or(a.Errno, unix.EROFS) }

// report tells usher of a refused write, before the caller can exit over it.
func (c *Call) report(at string, change jail.Change) {
	now := time.Now()
	c.mu.Lock()
	repeated := now.Sub(c.reported[at]) < reportPace
	if len(c.reported) > maxReported {
		clear(c.reported)
	}
	if !repeated {
		c.reported[at] = now
	}
	c.mu.Unlock()
	if !repeated && at != "" && len(at) < unix.PathMax {
		c.ask(jail.Question{Topic: jail.Refused, Change: change, Path: at}, courtesy)
	}
}

// refuse reports a write, and returns the error to fail it with.
func (c *Call) refuse(p *Place, change jail.Change, errno unix.Errno) error {
	c.report(p.Path, change)
	return errno
}

// outcome reports a write that the mounts have refused, and returns its error.
func (c *Call) outcome(p *Place, change jail.Change, err error) error {
	if errors.Is(err, unix.EROFS) {
		c.report(p.Path, change)
	}
	return err
}

// findNew resolves the path of something to be made. Outside the grants its
// directory is missing, which is a refusal too.
func (c *Call) findNew(a argument, change jail.Change) (Place, error) {
	at, err := c.Text(a.address)
	if err != nil {
		return Place{}, err
	}
	p, err := c.Find(a.dir, at, false)
	if errors.Is(err, unix.ENOENT) {
		c.reportUnreachable(a.dir, at, change)
	}
	return p, err
}

func (c *Call) reportUnreachable(dir int, at string, change jail.Change) {
	if at == "" {
		return
	}
	if at[0] != '/' {
		start, err := c.Find(dir, ".", false)
		if err != nil || start.Path == "" {
			return
		}
		at = start.Path + "/" + at
	}
	p := Place{Path: path.Clean(at)}
	// Tools expect to make their own directories in a new home.
	if v := c.match(&p); v.action != jail.Allow && !v.ruled || v.own && change == jail.Open && !strings.Contains(p.Path, "/.") {
		c.report(p.Path, change)
	}
}

// errDone says that usher has made the change in the gate's place.
var errDone = errors.New("done")

// A write is what a call is about to do at a place.
type write struct {
	change            jail.Change
	create, exclusive bool // the name may be missing, or must be
	mode              uint32
	content           string

	// admit sets these.
	verdict verdict
	onlyNew bool // the file must be made by this very call
	copied  bool // the place is now a private copy, which usher has made ready
}

// admit decides a write. Under a Hold rule it may move the place to the copy.
func (c *Call) admit(p *Place, w *write) (err error) {
	if w.verdict, err = c.judge(p); err != nil {
		return err
	}
	v := &w.verdict
	switch {
	case p.proc:
		return cmp.Or(c.natural(p, w), p.look(), error(unix.EACCES))
	case v.action == jail.Allow && v.onlyDirectory && (w.create && w.change != jail.MakeDir || w.change == jail.Open && p.Name != "."):
		return cmp.Or(c.natural(p, w), error(unix.EROFS))
	case v.action == jail.Allow:
		return c.admitPidFile(p, w)
	case v.action == jail.Hold:
		return c.admitHeld(p, w)
	case v.action == jail.Lock && p.Path == v.root && w.change == jail.Open && w.exclusive:
		return nil
	case v.action == jail.Lock && (w.change == jail.Remove || w.change == jail.SetAttributes) && c.ownsLock(p):
		return nil
	}
	if err := c.natural(p, w); err != nil {
		return err
	} else if v.action == jail.Hide && v.ruled {
		return c.refuse(p, w.change, unix.EACCES)
	}
	return c.refuse(p, w.change, unix.EROFS)
}

// natural returns the error that a write would meet even if it were allowed.
// Programs rely on those, as mkdir -p does, and they are no refusals.
func (c *Call) natural(p *Place, w *write) error {
	err := p.look()
	switch {
	case err == nil && w.exclusive:
		return unix.EEXIST
	case err == nil && w.change == jail.Open && p.kind == unix.S_IFDIR && p.Name != ".":
		return unix.EISDIR
	case errors.Is(err, unix.ENOENT) && w.create:
		return nil
	}
	return err
}

// admitPidFile has usher look at a file that may name a process outside. A
// server inside cannot see that process, and would take the file for stale.
func (c *Call) admitPidFile(p *Place, w *write) error {
	name := path.Base(p.Path)
	if w.verdict.own || w.change == jail.SetAttributes || w.change == jail.MakeDir || name != "pid" && !strings.HasSuffix(name, ".pid") {
		return nil
	}
	if err := c.natural(p, w); err != nil {
		return err
	}
	if answer := c.ask(jail.Question{Topic: jail.PidFile, Change: w.change, Path: p.Path, Create: w.create}, patience); answer.Outcome != jail.Proceed {
		return refusal(answer)
	}
	return nil
}

func (c *Call) admitHeld(p *Place, w *write) error {
	root := w.verdict.root
	// A copy whose removal is held still shows, and can be made again.
	if err := c.natural(p, w); err != nil && (!errors.Is(err, unix.EEXIST) || p.Path != root || w.change != jail.Open) {
		return err
	}
	caller, err := c.process()
	if err != nil {
		return err
	}
	answer := c.ask(jail.Question{
		Topic: jail.HeldWrite, Change: w.change, Path: p.Path, Root: root,
		Create: w.create, Exclusive: w.exclusive, Mode: w.mode &^ uint32(caller.umask) & 0o777, Content: w.content,
	}, patience)
	switch answer.Outcome {
	case jail.Proceed:
		w.onlyNew = true
		return nil
	case jail.Done:
		return errDone
	case jail.UseCopy:
		w.copied = p.Path == root
		return c.enterCopy(p, root, answer)
	default:
		return refusal(answer)
	}
}

// enterCopy moves a place into the copy at root. If the real file has just been
// replaced from outside, the copy is no longer mounted there, and the call fails.
func (c *Call) enterCopy(p *Place, root string, answer jail.Answer) error {
	top, err := c.openPath(cwd, root, unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS)
	if err != nil {
		return err
	}
	st, err := examine(top, "")
	if err != nil || st.Ino != answer.Inode || unix.Mkdev(st.Dev_major, st.Dev_minor) != answer.Device {
		return unix.EROFS
	}
	if p.Path == root {
		p.Dir, p.file = -1, top
		return nil
	}
	const inside = unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV | unix.RESOLVE_BENEATH
	dir, name := path.Split(p.Path[len(root)+1:])
	p.Name = name
	p.Dir, err = c.openPath(top, dir+".", unix.O_DIRECTORY, inside)
	return err
}

// A lock file is renamed onto the file that it locks. So a command that could
// write the lock of a git outside could write that git's config.

func (c *Call) noteLock(p *Place, fd int) {
	handle, err := unix.Openat(c.fds, itoa(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return // its maker will be refused
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for at, old := range c.locks {
		if at == p.Path || len(c.locks) >= maxLocks {
			unix.Close(old)
			delete(c.locks, at)
		}
	}
	c.locks[p.Path] = handle
}

func (c *Call) ownsLock(p *Place) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isOwnLock(p)
}

func (c *Call) isOwnLock(p *Place) bool {
	handle, made := c.locks[p.Path]
	if !made {
		return false
	}
	ours, err := examine(handle, "")
	there, missing := examine(cwd, p.Path)
	return err == nil && missing == nil && sameFile(ours, there)
}

// unlock removes a lock, unless another thread has and it is now somebody else's.
func (c *Call) unlock(p *Place) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isOwnLock(p) {
		return unix.ENOENT
	}
	unix.Close(c.locks[p.Path])
	delete(c.locks, p.Path)
	return unix.Unlinkat(p.Dir, p.Name, 0)
}
