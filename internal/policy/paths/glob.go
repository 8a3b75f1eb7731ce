package paths

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/usher/usher/internal/policy"
)

// Bounds on directory entries, for all patterns together.
const (
	maxScan  = 5_000_000   // read from the disk
	maxTries = 100_000_000 // compared with a pattern
	maxKept  = 1_000_000   // held in memory for the next pattern
)

// A scan lists directories for patterns. Imported settings often hold a dozen
// that each search the whole workspace, so it reads a directory only once.
type scan struct {
	listings    map[string][]fs.DirEntry // nil unless several patterns share the scan
	read, tried int
}

func newScan(layers []policy.Layer) *scan {
	s, patterns := new(scan), 0
	for _, layer := range layers {
		for i := range layer.Rules {
			if layer.Rules[i].Glob {
				patterns++
			}
		}
	}
	if patterns > 1 {
		s.listings = make(map[string][]fs.DirEntry)
	}
	return s
}

func (s *scan) list(dir string) (entries []fs.DirEntry, err error) {
	entries, known := s.listings[dir]
	if !known {
		entries, err = os.ReadDir(dir)
		if s.read += len(entries); err == nil && s.listings != nil && s.read <= maxKept {
			s.listings[dir] = entries
		}
	}
	s.tried += len(entries)
	return entries, err
}

var errWholeDisk = errors.New("matching it would mean scanning the whole disk; begin it with a directory")

// expand returns the paths that match a pattern now. A matching directory
// stands for all that is in it.
func (l *Locator) expand(r policy.Rule, files *scan) ([]string, error) {
	if !doublestar.ValidatePattern(r.Target) {
		return nil, fmt.Errorf("%q is not a valid pattern; escape [ { * and ? with a backslash", r.Target)
	}
	base, rest := policy.SplitGlob(r.Target)
	if base == "/" && strings.Contains(rest, "**") {
		return nil, errWholeDisk
	}
	parts := strings.Split(strings.TrimSuffix(rest, "/**"), "/")
	if slices.ContainsFunc(parts, func(part string) bool { return !doublestar.ValidatePattern(part) }) {
		return nil, fmt.Errorf("%q has a / inside braces or brackets; list each form", r.Target)
	}
	if l.Gate.Enforces(r) {
		if len(policy.Alternatives(r.Target)) > policy.MaxRules {
			return nil, fmt.Errorf("%.200q has more than the limit of %d forms; use fewer braces", r.Target, policy.MaxRules)
		} else if slices.Contains(parts, "**") {
			return matchesAbove(r, l.granted), nil
		}
	}
	s := search{Locator: l, scan: files, rule: r, found: make(map[string]bool)}
	if err := s.walk(base, parts); err != nil {
		return nil, err
	}
	paths := make([]string, 0, len(s.found))
	for at := range s.found {
		paths = append(paths, at)
	}
	slices.Sort(paths)
	return paths, nil
}

// A search walks by itself, since doublestar's walk has no bound and passes
// over what it cannot read.
type search struct {
	*Locator
	*scan
	rule  policy.Rule
	found map[string]bool
}

func (s *search) walk(dir string, parts []string) error {
	entries, err := s.list(dir)
	if errors.Is(err, fs.ErrPermission) && !s.rule.Kind.IsGrant() {
		// A sandbox could have locked it, and could unlock it again.
		p := s.Find(dir)
		if p.Locked != "" {
			p = s.Find(p.Locked)
		}
		if owned(p.Info) {
			s.found[p.Path] = true
		}
	}
	if s.read > maxScan || s.tried > maxTries {
		return fmt.Errorf("patterns would pass the limit of %d files or %d comparisons; begin them with a narrower directory", maxScan, maxTries)
	}
	for _, e := range entries {
		if err := s.try(dir, e, parts); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) try(dir string, e fs.DirEntry, parts []string) error {
	if parts[0] == "**" && len(parts) > 1 {
		if err := s.try(dir, e, parts[1:]); err != nil {
			return err
		}
		if !e.IsDir() || e.Name() == records {
			return nil
		}
		if at := path.Join(dir, e.Name()); !s.found[at] {
			return s.walk(at, parts)
		}
		return nil
	}
	if !doublestar.MatchUnvalidated(parts[0], e.Name()) || e.Name() == records && parts[0] != records {
		return nil
	}
	at := path.Join(dir, e.Name())
	if len(parts) > 1 {
		if e.IsDir() || e.Type()&fs.ModeSymlink != 0 && !slices.Contains(parts, "**") {
			return s.walk(at, parts[1:])
		}
		return nil
	}
	if !slices.ContainsFunc(s.rule.Except, func(except string) bool { return doublestar.MatchUnvalidated(except, at) }) {
		s.found[at] = true
	}
	if len(s.found) > policy.MaxRules {
		return fmt.Errorf("%s matches more than the limit of %d paths; name directories in place of their files", s.rule.Target, policy.MaxRules)
	}
	return nil
}

// records is where no wildcard leads: a branch may be called anything.
const records = ".git"

// Covers reports whether a pattern rule would cover a path once it existed.
func Covers(r policy.Rule, at string) bool { return len(matchesAbove(r, []string{at})) > 0 }

// matchesAbove returns the highest match of a pattern at or above each path.
func matchesAbove(r policy.Rule, paths []string) (found []string) {
	named := slices.Contains(strings.Split(r.Target, "/"), records)
	for _, at := range paths {
		for _, dir := range policy.Lineage(at) {
			if !named && path.Base(dir) == records {
				break
			}
			fits := func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, dir) }
			if fits(r.Target) && !slices.ContainsFunc(r.Except, fits) {
				found = append(found, dir)
				break
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
