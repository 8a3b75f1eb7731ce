package watch

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sandbox/event"
	"github.com/usher/usher/internal/sandbox/resolve"
)

// statSettings returns what is at each path that may hold rules.
func (w *Watcher) statSettings() map[string]fs.FileInfo {
	found := make(map[string]fs.FileInfo)
	for _, path := range w.s.Current().SettingsRequest().Paths() {
		found[path], _ = os.Stat(path)
	}
	return found
}

// settingsChanged is true at first, as the launch does not pay for the record.
func (w *Watcher) settingsChanged() bool {
	now := w.statSettings()
	w.mu.Lock()
	defer w.mu.Unlock()
	return !maps.EqualFunc(w.settings, now, func(a, b fs.FileInfo) bool { return same(a, b) && (a == nil || a.Size() == b.Size()) })
}

// CatchUp takes in the settings and the files as they are now. It returns the
// new rules that wait for a launch.
func (w *Watcher) CatchUp() []policy.Rule {
	awaiting := w.reload()
	if w.stale() {
		w.reapply()
	}
	return awaiting
}

// reload enforces the settings' new denies, and returns their other new rules.
func (w *Watcher) reload() (awaiting []policy.Rule) {
	stats := w.statSettings()
	unread := describe("the settings have changed, and their new denies do not hold", w.s.Events.Catch(func() error {
		r := w.s.Current()
		loaded, err := r.LoadSettings()
		if err != nil {
			return err
		}
		awaiting = r.AwaitingLaunch(loaded)
		if len(r.NewDenies(loaded)) > 0 {
			return w.addDenies(loaded)
		}
		return nil
	}))
	if i := slices.IndexFunc(awaiting, func(r policy.Rule) bool { return !r.Kind.IsGrant() }); i >= 0 && unread == "" {
		unread = fmt.Sprintf("the new rule at %s (%s %s) holds only from the next launch", awaiting[i].Source, awaiting[i].Kind, awaiting[i].Target)
	}
	w.mu.Lock()
	w.settings, w.unread = stats, unread
	w.mu.Unlock()
	w.alertOnce(w.s.Current())
	return awaiting
}

func (w *Watcher) addDenies(loaded *settings.Loaded) (err error) {
	var added []string
	// Follow records a failure of the jail, and the next poll tries again.
	_ = w.s.Update(func(old *resolve.Resolution) (r *resolve.Resolution, _ error) {
		denies := old.NewDenies(loaded)
		added = nil
		for _, layer := range denies {
			for _, rule := range layer.Rules {
				added = append(added, rule.Target)
			}
		}
		r, err = w.rescan(old, denies...)
		return r, err
	})
	if err != nil || len(added) == 0 {
		return err
	}
	message := "the settings now deny " + strings.Join(added, ", ")
	w.s.Events.Emit(event.Event{Kind: event.Changed, Message: message})
	if len(w.jail.Outdated()) > 0 {
		w.s.Events.Emit(event.Event{Kind: event.Alert, Message: message + ", but commands that already run keep the paths they had", Hint: "restart them"})
	}
	return nil
}

func (w *Watcher) rescan(old *resolve.Resolution, denies ...policy.Layer) (*resolve.Resolution, error) {
	w.moveRedirects(old)
	if err := w.s.Prepare(old.Policy); err != nil {
		w.s.Events.Emit(event.Event{Kind: event.Alert, Message: "a held file is not shown inside: " + err.Error(), Hint: "see usher requests"})
	}
	return old.Rescan(denies...)
}

// Attempts allows for files that change between a scan and the mount.
const Attempts = 3

func (w *Watcher) reapply() { _ = w.Refresh() } // it raises its own alert

// Refresh makes the jail match the files as they are now. It fails if the gate
// could not be given new rules; Problems has what the mounts fell short of.
func (w *Watcher) Refresh() error {
	var err, unscanned error
	for range Attempts {
		err = w.s.Events.Catch(func() error {
			return w.s.Update(func(old *resolve.Resolution) (r *resolve.Resolution, _ error) {
				r, unscanned = w.rescan(old)
				return r, unscanned
			})
		})
		if err == nil {
			break
		}
	}
	w.mu.Lock()
	w.behind, w.unscanned = err != nil, describe("paths that appear or are replaced are no longer covered", unscanned)
	w.mu.Unlock()
	w.alertOnce(w.s.Current())
	return unscanned
}

func describe(consequence string, err error) string {
	if err == nil {
		return ""
	}
	return consequence + ": " + err.Error()
}

// Problems says why the policy in force may not be all that was declared. A nil
// watcher has none.
func (w *Watcher) Problems() []string {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc([]string{w.unenforced, w.unread, w.unscanned}, func(text string) bool { return text == "" })
}

// alertOnce tells of each problem when it begins.
func (w *Watcher) alertOnce(r *resolve.Resolution) {
	problems := w.Problems()
	if r.Workspace != "" && !r.CanRead(r.Workspace).Allowed {
		problems = append(problems, "the workspace "+r.Workspace+" was moved or removed, so the sandbox has lost it; start usher in its new place")
	}
	for _, rule := range r.Files.Lapsed() {
		problems = append(problems, rule.Source+": "+rule.Reason)
	}
	w.mu.Lock()
	known := w.alerted
	w.alerted = problems
	w.mu.Unlock()
	for _, problem := range problems {
		if !slices.Contains(known, problem) {
			w.s.Events.Emit(event.Event{Kind: event.Alert, Message: problem, Hint: "see usher explain"})
		}
	}
}
