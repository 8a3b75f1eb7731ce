package sandbox

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/settings"
)

// statSettings returns what is at each path that may hold rules.
func (w *watcher) statSettings() map[string]fs.FileInfo {
	found := make(map[string]fs.FileInfo)
	for _, path := range w.s.settingsRequest().Paths() {
		found[path], _ = os.Stat(path)
	}
	return found
}

// settingsChanged is true at first, as the launch does not pay for the record.
func (w *watcher) settingsChanged() bool {
	now := w.statSettings()
	w.mu.Lock()
	defer w.mu.Unlock()
	return !maps.EqualFunc(w.settings, now, func(a, b fs.FileInfo) bool { return same(a, b) && (a == nil || a.Size() == b.Size()) })
}

// catchUp reads the settings again and enforces their new denies. It returns
// the other new rules, which wait for a launch. With look, it mends too.
func (w *watcher) catchUp(look bool) (awaiting []policy.Rule) {
	stats := w.statSettings()
	var unread string
	err := w.s.catch(func() error {
		loaded, err := w.s.loadSettings()
		if err != nil {
			return err
		}
		d := w.s.declared.Load()
		awaiting = d.awaitingLaunch(loaded)
		if len(d.newDenies(loaded)) > 0 {
			return w.tighten(loaded)
		}
		return nil
	})
	if err != nil {
		unread = "the settings have changed, and their new denies do not hold: " + err.Error()
	} else if i := slices.IndexFunc(awaiting, func(r policy.Rule) bool { return !r.Kind.IsGrant() }); i >= 0 {
		unread = "the new rule at " + awaiting[i].Source + " (" + string(awaiting[i].Kind) + " " + awaiting[i].Target + ") holds only from the next launch"
	}
	w.mu.Lock()
	w.settings, w.unread = stats, unread
	w.mu.Unlock()
	if look && w.stale() {
		w.mend()
	}
	w.alertOnce(w.troubles(w.s.resolved.Load()))
	return awaiting
}

// tighten adds the settings' new denies to the running policy.
func (w *watcher) tighten(loaded *settings.Loaded) error {
	var added []string
	err := w.s.update(func(d *declaration, old *resolution) (*declaration, *resolution, error) {
		denies, next := d.newDenies(loaded), *d
		next.layers, added = slices.Concat(d.layers, denies), nil
		for _, layer := range denies {
			for _, r := range layer.Rules {
				added = append(added, r.Target)
			}
		}
		r, err := w.look(d, old, denies)
		return &next, r, err
	}, func(d *declaration, r *resolution) error {
		_ = w.s.enforce(d, r) // it records a failure, and the next poll tries again
		w.s.proxy.Recheck()
		return nil
	})
	if err != nil || len(added) == 0 {
		return err
	}
	message := "the settings now deny " + strings.Join(added, ", ")
	w.s.events.emit(Event{Kind: Changed, Message: message})
	if len(w.s.jail.Outdated()) > 0 {
		w.s.events.emit(Event{Kind: Alert, Message: message + ", but commands that already run keep the paths they had", Hint: "restart them"})
	}
	return nil
}

// mend makes the jail match the files as they are now.
func (w *watcher) mend() {
	var err, unlooked error
	for range attempts {
		err = w.s.catch(func() error {
			return w.s.update(func(d *declaration, old *resolution) (_ *declaration, r *resolution, _ error) {
				r, unlooked = w.look(d, old, nil)
				return d, r, unlooked
			}, w.s.enforce)
		})
		if err == nil {
			break
		}
	}
	w.mu.Lock()
	w.behind, w.unlooked = err != nil, ""
	if unlooked != nil {
		w.unlooked = "paths that appear or are replaced are no longer covered: " + unlooked.Error()
	}
	w.mu.Unlock()
	w.alertOnce(w.troubles(w.s.resolved.Load()))
}

// failures says what the watcher has been unable to do.
func (w *watcher) failures() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc([]string{w.unread, w.unlooked}, func(text string) bool { return text == "" })
}

// troubles lists all that keeps a rule from holding now.
func (w *watcher) troubles(r *resolution) []string {
	troubles := w.s.doubts()
	for _, rule := range r.files.Lapsed() {
		troubles = append(troubles, rule.Source+": "+rule.Reason)
	}
	return troubles
}

// alertOnce tells of each trouble when it begins.
func (w *watcher) alertOnce(troubles []string) {
	now := make(map[string]bool)
	for _, trouble := range troubles {
		now[trouble] = true
	}
	w.mu.Lock()
	before := w.alerted
	w.alerted = now
	w.mu.Unlock()
	for _, trouble := range troubles {
		if !before[trouble] {
			w.s.events.emit(Event{Kind: Alert, Message: trouble, Hint: "see usher explain"})
		}
	}
}
