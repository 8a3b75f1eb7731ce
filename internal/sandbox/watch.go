package sandbox

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/usher/usher/internal/gitdir"
	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/locate"
	"github.com/usher/usher/internal/panics"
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

	mu       sync.Mutex
	seen     map[string]fs.FileInfo // the paths at stake
	patterns bool
	settings map[string]fs.FileInfo // each file that may hold rules, when last read
	unread   string                 // why the settings could not be taken, if so
	unlooked string                 // why the last look failed, if it did
	behind   bool                   // the last mend did not finish
	alerted  map[string]bool        // the troubles that the user knows of
}

// pollEvery paces the looks at the settings and at patterns. It is also the fallback
// for when the kernel sends no notice.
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
	defer panics.Recover(w.s.ReportPanic)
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
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for due := time.Now(); ; {
		select {
		case <-w.stop:
			return
		case <-w.poked:
			w.mend()
		case began := <-ticker.C:
			if w.settingsChanged() {
				w.catchUp(false)
			}
			if began.After(due) && w.stale() {
				w.mend()
				due = began.Add(50 * time.Since(began)) // so that looking takes at most 2% of a core
			}
		}
	}
}

// stale reports whether anything at stake may have changed.
func (w *watcher) stale() bool {
	w.mu.Lock()
	seen, patterns := w.seen, w.patterns
	w.mu.Unlock()
	return patterns || w.failing() || differs(seen)
}

// failing reports whether the last look, or the mounts after it, failed.
func (w *watcher) failing() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.s.unenforced.Load()
	return w.behind || err != nil && *err != nil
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

// look resolves the same rules, and any new denies, against the files as they are now.
func (w *watcher) look(d *declaration, old *resolution, denies []policy.Layer) (*resolution, error) {
	w.disarmRedirects(old)
	files := locate.New()
	files.Earlier = old.files
	return d.locate(files, slices.Concat(relaxed(old.layers), denies), old.roots)
}

// follow reports what changed on disk between two resolutions, and watches the newer.
func (w *watcher) follow(old, r *resolution, failure error) {
	w.report(old, r, failure)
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
	w.s.locked(func() {}) // a change that began before the end may still add watches
	w.notifier.close()
	close(w.stop)
	w.stopped.Wait()
	w.s.scanning.Lock()
	defer w.s.scanning.Unlock()
	w.mu.Lock()
	quiet := w.notifier.complete() && len(w.poked) == 0 && !w.patterns
	w.mu.Unlock()
	if quiet && !w.failing() || !w.stale() {
		return
	}
	old := w.s.resolved.Load()
	err := w.s.catch(func() error {
		r, err := w.look(w.s.declared.Load(), old, nil)
		if err == nil {
			w.s.locked(func() { w.report(old, r, remote.ErrGone) })
			w.alertOnce(w.troubles(r))
		}
		return err
	})
	if err != nil {
		w.s.events.emit(Event{Kind: Alert, Message: "the watched paths could not be checked: " + err.Error()})
	}
}
