package sandbox

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"

	"github.com/usher/usher/internal/policy"
)

// report tells of the denied paths that appeared or were replaced between two
// resolutions.
func (w *watcher) report(old, r *resolution, running bool) {
	before := make(map[policy.Link]policy.Rule) // by source and path as written
	key := func(rule policy.Rule) policy.Link { return policy.Link{Path: written(rule), Target: rule.Source} }
	for _, rule := range old.Active(policy.Hide, policy.Protect) {
		before[key(rule)] = rule
	}
	for _, rule := range r.Active(policy.Hide, policy.Protect) {
		was, known := before[key(rule)]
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
				w.s.events.emit(Event{
					Kind: Alert, Path: at,
					Message: fmt.Sprintf("%s appeared while the sandbox ran, before it could be covered (%s)", at, rule.Source),
					Hint:    appearedHint[rule.Kind == policy.Hide],
				})
			case running && !os.SameFile(old.files.Info(at), now):
				w.s.events.emit(Event{Kind: Restored, Path: at, Message: at + " was replaced from outside and is covered again"})
			}
		}
	}
}

var appearedHint = map[bool]string{
	true:  "the sandbox may have read or written it",
	false: "if you did not make it, read it before you run tools there",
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
