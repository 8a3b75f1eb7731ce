package sandbox

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
)

// report tells of the denied paths that appeared or were replaced between two
// resolutions. Unless the jail has taken the newer, nothing is covered again,
// and only those that appeared matter.
func (w *watcher) report(old, r *resolution, failure error) {
	running := failure == nil
	type key struct{ source, path string }
	before := make(map[key]policy.Rule)
	for _, rule := range old.Active(policy.Hide, policy.Protect) {
		before[key{rule.Source, written(rule)}] = rule
	}
	for _, rule := range r.Active(policy.Hide, policy.Protect) {
		was, known := before[key{rule.Source, written(rule)}]
		if !known {
			continue
		}
		paths := rule.Paths()
		if rule.Via != "" && was.Via == "" {
			paths = r.linkPaths(rule.Via) // a link has appeared in its place
		}
		for _, at := range paths {
			now := r.files.Info(at)
			_, matched := slices.BinarySearch(was.Matches, at)
			switch {
			case now == nil || !r.Exposes(rule.Kind, at) || !old.Exposes(rule.Kind, at):
			case was.Status == policy.Watched && !matched && (rule.Glob || rule.Status != policy.Watched || rule.Via != was.Via):
				w.s.events.emit(w.appeared(rule, at, running))
			case running && !os.SameFile(old.files.Info(at), now):
				w.s.events.emit(w.replaced(at))
			}
		}
	}
}

func (w *watcher) appeared(rule policy.Rule, at string, running bool) Event {
	e := Event{
		Kind: Alert, Path: at, Hint: "if you did not make it, read it before you run tools there",
		Message: fmt.Sprintf("%s appeared while the sandbox ran, before it could be covered (%s)", at, rule.Source),
	}
	if rule.Kind == policy.Hide {
		e.Hint = "the sandbox may have read or written it"
	}
	if running && !w.s.jail.Live() {
		e.Message += ", and is covered only for later commands"
	}
	return e
}

func (w *watcher) replaced(at string) Event {
	if Has(w.s.backend.Name(), jail.LastingCovers) {
		return Event{Kind: Restored, Path: at, Message: at + " was replaced from outside and is covered again"}
	}
	return Event{
		Kind: Alert, Path: at, Hint: "restart them",
		Message: at + " was replaced from outside: commands that already run can now reach it, though later ones cannot",
	}
}

func written(r policy.Rule) string {
	if r.Via != "" {
		return r.Via
	}
	return r.Target
}

func (r *resolution) linkPaths(via string) (paths []string) {
	for _, link := range r.files.Links(via) {
		paths = append(paths, link.Path)
	}
	return paths
}

// disarmRedirects moves aside a commondir file that has appeared in a main
// git directory, as git outside would take its config and hooks from there.
func (w *watcher) disarmRedirects(r *resolution) {
	for _, rule := range r.Active(policy.Protect) {
		if rule.Status != policy.Watched || rule.Origin != policy.Builtin || path.Base(rule.Target) != "commondir" {
			continue
		}
		if aside := fmt.Sprintf("%s.moved-by-usher-%08x", rule.Target, rand.Uint32()); os.Rename(rule.Target, aside) == nil {
			w.s.events.emit(Event{
				Kind: Alert, Path: rule.Target, Hint: "read " + aside + ", then delete it",
				Message: rule.Target + " appeared, which would redirect git's config and hooks, and was moved aside",
			})
		}
	}
}
