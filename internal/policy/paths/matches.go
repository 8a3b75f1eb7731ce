package paths

import (
	"fmt"
	"strings"

	"github.com/usher/usher/internal/policy"
)

// matches is what a pattern covers. With an error, the paths are those of the
// last scan that succeeded.
type matches struct {
	paths []string
	err   error
}

func patternKey(r policy.Rule) string {
	return strings.Join(append([]string{string(r.Kind), r.Source, r.Target}, r.Except...), "\x00")
}

// match expands a pattern, once. In a running sandbox, one that has outgrown
// the limits keeps what it had, so that every other rule stays in force.
func (l *Locator) match(r policy.Rule, files *scan) matches {
	key := patternKey(r)
	found, known := l.matched[key]
	switch {
	case known:
	case l.NoScan:
		found = l.Earlier.matched[key]
	default:
		found.paths, found.err = l.expand(r, files)
		if l.Earlier != nil && found.err == nil && len(found.paths) > l.room(key) {
			found.err = fmt.Errorf("with %s, patterns match more than the limit of %d paths; name directories in place of their files", r.Target, policy.MaxRules)
		}
		if l.Earlier != nil && found.err != nil {
			found.paths = l.Earlier.matched[key].paths
		}
	}
	l.matched[key] = found
	return found
}

// room returns how many matches a pattern may have beside all the others.
func (l *Locator) room(key string) int {
	room := policy.MaxRules
	for _, found := range l.matched {
		room -= len(found.paths)
	}
	for other, found := range l.Earlier.matched {
		if _, counted := l.matched[other]; !counted && other != key {
			room -= len(found.paths)
		}
	}
	return room
}

// Lapsed returns the denies whose patterns no longer cover new matches.
func (l *Locator) Lapsed() []policy.Rule { return l.lapsed }
