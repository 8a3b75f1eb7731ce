// Package watch keeps the denies true while a sandbox runs. A file that is
// replaced from outside loses its cover, a missing one never had any, and the
// settings can gain new denies.
package watch

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/git"
	"github.com/usher/usher/internal/sandbox/event"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/panics"
)

// A Sandbox is what a watcher needs of its sandbox.
type Sandbox struct {
	Events  *event.Bus
	Current func() *resolve.Resolution
	// Update enforces what next makes of the current resolution, and calls Follow.
	Update func(next func(*resolve.Resolution) (*resolve.Resolution, error)) error
	// Prepare comes before each look at the files.
	Prepare func(*policy.Policy) error
}

// A Watcher follows the paths and the settings of one sandbox.
type Watcher struct {
	s        Sandbox
	jail     backend.Jail
	recovers bool // the jail covers a replaced file again for running commands
	notifier *notifier
	poked    chan struct{}
	stop     chan struct{}
	stopped  sync.WaitGroup

	mu       sync.Mutex
	seen     map[string]fs.FileInfo // the watched paths
	patterns bool
	settings map[string]fs.FileInfo // each file that may hold rules, when last read
	behind   bool                   // the last reapply did not finish
	alerted  []string               // the problems that the user knows of
	// These say why the jail, the last scan and the settings fell short, if they did.
	unenforced, unscanned, unread string
}

// pollEvery paces the looks at the settings and at patterns. It is also the fallback
// for when the kernel sends no notice.
const pollEvery = time.Second

// New begins to take note of changes. It needs no jail until Start.
func New(s Sandbox) *Watcher {
	w := &Watcher{s: s, poked: make(chan struct{}, 1), stop: make(chan struct{})}
	w.notifier = newNotifier(w.notice)
	w.watch(s.Current())
	return w
}

// Start begins to act on changes.
func (w *Watcher) Start(j backend.Jail, lastingCovers bool) {
	w.jail, w.recovers = j, lastingCovers
	if w.notifier != nil {
		j.KeepOpen(w.notifier.file)
	}
	w.stopped.Go(w.loop)
}

// watch records the paths on which a resolution depends.
func (w *Watcher) watch(r *resolve.Resolution) {
	seen := make(map[string]fs.FileInfo)
	parents := make(map[string]bool)
	add := func(at string) {
		// An entry in a missing directory cannot appear before that does.
		for r.Files.Info(path.Dir(at)) == nil {
			at = path.Dir(at)
		}
		seen[at], parents[path.Dir(at)] = r.Files.Info(at), true
	}
	patterns := false
	for rule := range r.Each(policy.Hide, policy.Protect, policy.Write, policy.Read, policy.Socket) {
		patterns = patterns || rule.Glob && rule.Status == policy.Watched
		for _, at := range rule.Paths() {
			if rule.Kind.IsGrant() && rule.Origin != policy.Builtin {
				seen[at] = r.Files.Info(at) // a poll is soon enough for a grant
			} else if !rule.Kind.IsGrant() && (rule.Status == policy.Watched && !rule.Glob || r.Exposes(rule.Kind, at)) {
				add(at)
			}
		}
		if rule.Via != "" && !rule.Kind.IsGrant() {
			for _, link := range r.Files.Links(rule.Via) {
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
func (w *Watcher) notice(at string, deleted bool) {
	defer panics.Recover(w.s.Events.ReportPanic)
	if file, lock := strings.CutSuffix(at, ".lock"); lock && deleted && !w.s.Current().Gate.On {
		if hint := git.Hint(w.s.Current().Policy, file); hint != "" {
			w.s.Events.Emit(event.Event{Kind: event.Denied, Path: file, Message: "git could not change " + file, Hint: hint})
		}
	}
	w.mu.Lock()
	_, watched := w.seen[at]
	w.mu.Unlock()
	if watched || at == "" {
		w.poke()
	}
}

func (w *Watcher) poke() {
	select {
	case w.poked <- struct{}{}:
	default:
	}
}

func (w *Watcher) loop() {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for due := time.Now(); ; {
		select {
		case <-w.stop:
			return
		case <-w.poked:
			w.reapply()
		case began := <-ticker.C:
			if w.settingsChanged() {
				w.reload()
			}
			if began.After(due) && w.stale() {
				w.reapply()
				due = began.Add(50 * time.Since(began)) // so that looking takes at most 2% of a core
			}
		}
	}
}

// stale reports whether the jail may no longer match the files.
func (w *Watcher) stale() bool {
	w.mu.Lock()
	seen, unsure := w.seen, w.patterns || w.behind || w.unenforced != ""
	w.mu.Unlock()
	return unsure || differs(seen) || w.s.Current().Git.Stale()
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

// Follow reports what changed on disk between two resolutions, and watches the
// newer. failure is what the jail answered to that one.
func (w *Watcher) Follow(old, r *resolve.Resolution, failure error) {
	w.report(old, r, failure == nil)
	w.watch(r)
	w.mu.Lock()
	seen := w.seen
	w.unenforced = describe("not every rule is in force", failure)
	w.mu.Unlock()
	if differs(seen) { // before the new watches were in place
		w.poke()
	}
}

// Close takes a last look, once no process is left to change anything and no
// call of Follow can come.
func (w *Watcher) Close() {
	w.notifier.close()
	close(w.stop)
	w.stopped.Wait()
	w.mu.Lock()
	quiet := w.notifier.complete() && len(w.poked) == 0 && !w.patterns && !w.behind
	w.mu.Unlock()
	if w.jail == nil || quiet || !w.stale() || !slices.ContainsFunc(w.s.Current().Active(), isWatched) {
		return
	}
	err := w.s.Events.Catch(func() error {
		old := w.s.Current()
		r, err := w.rescan(old)
		if err == nil {
			w.report(old, r, false)
			w.alertOnce(r)
		}
		return err
	})
	if err != nil {
		w.s.Events.Emit(event.Event{Kind: event.Alert, Message: "the watched paths could not be checked: " + err.Error()})
	}
}

func isWatched(r policy.Rule) bool { return r.Status == policy.Watched }
