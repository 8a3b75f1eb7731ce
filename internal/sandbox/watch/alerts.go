package watch

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/event"
	"github.com/usher/usher/internal/sandbox/resolve"
)

// report tells of the denied paths that appeared or were replaced between two
// resolutions. Unless the jail has taken the newer, nothing is covered again,
// and only those that appeared matter.
func (w *Watcher) report(old, r *resolve.Resolution, running bool) {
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
			paths = linkPaths(r, rule.Via) // a link has appeared in its place
		}
		for _, at := range paths {
			now := r.Files.Info(at)
			_, matched := slices.BinarySearch(was.Matches, at)
			switch {
			case now == nil || !r.Exposes(rule.Kind, at) || !old.Exposes(rule.Kind, at):
			case was.Status == policy.Watched && !matched && (rule.Glob || rule.Status != policy.Watched || rule.Via != was.Via):
				w.s.Events.Emit(w.appeared(rule, at, running))
			case r.Gate.Enforces(rule) && (old.Files.Info(at) == nil || !w.recovers || rule.Holding != policy.Refuse):
			case running && !os.SameFile(old.Files.Info(at), now):
				w.s.Events.Emit(w.replaced(at))
			}
		}
	}
}

func (w *Watcher) appeared(rule policy.Rule, at string, running bool) event.Event {
	e := event.Event{
		Kind: event.Alert, Path: at, Hint: "if you did not make it, read it before you run tools there",
		Message: fmt.Sprintf("%s appeared while the sandbox ran, before it could be covered (%s)", at, rule.Source),
	}
	if rule.Kind == policy.Hide {
		e.Hint = "the sandbox may have read or written it"
	}
	if running && !w.jail.Live() {
		e.Message += ", and is covered only for later commands"
	}
	return e
}

func (w *Watcher) replaced(at string) event.Event {
	if w.recovers {
		return event.Event{Kind: event.Restored, Path: at, Message: at + " was replaced from outside and is covered again"}
	}
	return event.Event{
		Kind: event.Alert, Path: at, Hint: "restart them",
		Message: at + " was replaced from outside: commands that already run can now reach it, though later ones cannot",
	}
}

func written(r policy.Rule) string {
	if r.Via != "" {
		return r.Via
	}
	return r.Target
}

func linkPaths(r *resolve.Resolution, via string) (paths []string) {
	for _, link := range r.Files.Links(via) {
		paths = append(paths, link.Path)
	}
	return paths
}

// moveRedirects moves aside a commondir file that has appeared in a main
// git directory, as git outside would take its config and hooks from there.
func (w *Watcher) moveRedirects(r *resolve.Resolution) {
	for _, rule := range r.Active(policy.Protect) {
		if rule.Status != policy.Watched || rule.Origin != policy.Builtin || path.Base(rule.Target) != "commondir" {
			continue
		}
		if aside := fmt.Sprintf("%s.moved-by-usher-%08x", rule.Target, rand.Uint32()); os.Rename(rule.Target, aside) == nil {
			w.s.Events.Emit(event.Event{
				Kind: event.Alert, Path: rule.Target, Hint: "read " + aside + ", then delete it",
				Message: rule.Target + " appeared, which would redirect git's config and hooks, and was moved aside",
			})
		}
	}
}
