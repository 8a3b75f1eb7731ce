package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/usher/usher/internal/gitdir"
	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/locate"
	"github.com/usher/usher/internal/policy"
)

// A watcher keeps the denies true while a sandbox runs. A file that is
// replaced from outside loses its cover, and a missing one never had any.
type watcher struct {
	s        *Sandbox
	notifier *notifier
	poked    chan struct{}
	stop     chan struct{}
	stopped  sync.WaitGroup
	failure  string // why the last mend failed, if it did

	mu       sync.Mutex
	seen     map[string]fs.FileInfo // the paths at stake
	patterns bool
}

// pollEvery is the fallback for patterns, and for when the kernel sends no notice.
const pollEvery = time.Second

// newWatcher begins to take note of changes. It needs no jail until start.
func (s *Sandbox) newWatcher(r *resolution) *watcher {
	w := &watcher{s: s, poked: make(chan struct{}, 1), stop: make(chan struct{})}
	w.notifier = newNotifier(w.notice)
	w.arm(r)
	return w
}

func (w *watcher) start() {
	if w.notifier != nil {
		w.s.jail.Outlive(w.notifier.file)
	}
	w.stopped.Go(w.loop)
}

// arm watches the paths at stake in a resolution.
func (w *watcher) arm(r *resolution) {
	seen := make(map[string]fs.FileInfo)
	parents := make(map[string]bool)
	add := func(at string) {
		// An entry in a missing directory cannot appear before that does.
		for r.files.Info(path.Dir(at)) == nil {
			at = path.Dir(at)
		}
		seen[at], parents[path.Dir(at)] = r.files.Info(at), true
	}
	patterns := false
	for rule := range r.Each(policy.Hide, policy.Protect, policy.Write, policy.Read, policy.Socket) {
		patterns = patterns || rule.Glob && !rule.Kind.IsGrant()
		for _, at := range rule.Paths() {
			if rule.Kind.IsGrant() && rule.Origin != policy.Builtin {
				seen[at] = r.files.Info(at) // a poll is soon enough for a grant
			} else if !rule.Kind.IsGrant() && (rule.Status == policy.Watched && !rule.Glob || r.Exposes(rule.Kind, at)) {
				add(at)
			}
		}
		if rule.Via != "" && !rule.Kind.IsGrant() {
			for _, link := range r.files.Links(rule.Via) {
				if r.Exposes(rule.Kind, link.Path) {
					add(link.Path)
				}
			}
		}
	}
	w.mu.Lock()
	w.seen, w.patterns = seen, patterns
	w.mu.Unlock()
	for dir := range parents {
		w.notifier.add(dir)
	}
}

// notice takes word from the kernel that a directory entry came or went.
func (w *watcher) notice(at string, deleted bool) {
	if file, lock := strings.CutSuffix(at, ".lock"); lock && deleted {
		if hint := gitdir.Hint(w.s.Policy(), file); hint != "" {
			w.s.events.emit(Event{Kind: Denied, Path: file, Message: "git could not change " + file, Hint: hint})
		}
	}
	w.mu.Lock()
	_, atStake := w.seen[at]
	w.mu.Unlock()
	if atStake || at == "" {
		w.poke()
	}
}

func (w *watcher) poke() {
	select {
	case w.poked <- struct{}{}:
	default:
	}
}

func (w *watcher) loop() {
	for pause := pollEvery; ; {
		select {
		case <-w.stop:
			return
		case <-w.poked:
			w.mend()
		case <-time.After(pause):
			began := time.Now()
			if w.stale() {
				w.mend()
			}
			pause = max(pollEvery, 50*time.Since(began)) // so that looking takes at most 2% of a core
		}
	}
}

// stale reports whether anything at stake may have changed.
func (w *watcher) stale() bool {
	w.mu.Lock()
	seen, patterns := w.seen, w.patterns
	w.mu.Unlock()
	return patterns || differs(seen)
}

func differs(seen map[string]fs.FileInfo) bool {
	for at, before := range seen {
		if now, _ := os.Lstat(at); !same(before, now) {
			return true
		}
	}
	return false
}

// same compares times too, as a file's number is reused when it is replaced twice.
func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && (a.IsDir() || a.ModTime().Equal(b.ModTime()))
}

// look resolves the same rules against the files as they are now.
func (w *watcher) look() (*resolution, error) {
	old := w.s.resolved.Load()
	w.disarmRedirects(old)
	return w.s.declared.Load().locate(locate.New(), relaxed(old.layers), old.roots)
}

func (w *watcher) mend() {
	w.s.changing.Lock()
	defer w.s.changing.Unlock()
	var err error
	for range 3 { // files can change again between the look and the mount
		var r *resolution
		if r, err = w.look(); err == nil {
			err = w.s.enforce(r)
		}
		if err == nil {
			w.failure = ""
			return
		}
	}
	if err.Error() != w.failure && !w.s.ending.Load() && !errors.Is(err, remote.ErrGone) {
		w.s.events.emit(Event{Kind: Alert, Message: "a rule no longer holds: " + err.Error(), Hint: "restart the sandbox"})
	}
	w.failure = err.Error()
}

// follow reports what changed on disk between two resolutions, and watches the newer.
func (w *watcher) follow(old, r *resolution) {
	w.report(old, r, true)
	w.arm(r)
	w.mu.Lock()
	seen := w.seen
	w.mu.Unlock()
	if differs(seen) { // before the new watches were in place
		w.poke()
	}
}

// close takes a last look, once no process is left to change anything.
func (w *watcher) close() {
	w.notifier.close()
	close(w.stop)
	w.stopped.Wait()
	w.s.changing.Lock()
	defer w.s.changing.Unlock()
	if quiet := w.notifier.complete() && len(w.poked) == 0 && !w.patterns && w.failure == ""; quiet || !w.stale() {
		return
	}
	if r, err := w.look(); err == nil {
		w.report(w.s.resolved.Load(), r, false)
	} else {
		w.s.events.emit(Event{Kind: Alert, Message: "the watched paths could not be checked: " + err.Error()})
	}
}
