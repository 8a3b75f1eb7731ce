// Package locate ties the paths in rules to the machine's files: it follows
// links, expands patterns and notes what is missing. A sandbox may have
// written some of those files, so none of that can widen a grant.
package locate

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/usher/usher/internal/policy"
)

// maxLinks is the kernel's own bound on the links in one path.
const maxLinks = 40

// A Locator looks at each file once, so all its answers agree.
type Locator struct {
	// OnceWritten, if set, reports whether a directory was the writable root of
	// an earlier sandbox.
	OnceWritten func(dir string) bool
	// Earlier, if set, is the last locator of a running sandbox. A pattern that
	// now passes a limit keeps its matches from there, with a warning.
	Earlier *Locator
	// NoScan keeps every pattern's matches from Earlier.
	NoScan bool

	matched map[string]matches // by patternKey
	lapsed  []policy.Rule
	entries map[string]entry
	real    map[string]bool // paths that exist and have no link in them
}

type entry struct {
	info   fs.FileInfo // nil if it is not there
	target string      // of a link
	denied bool        // its directory cannot be searched
}

// New returns a locator that has looked at nothing yet.
func New() *Locator {
	return &Locator{entries: make(map[string]entry), real: make(map[string]bool), matched: make(map[string]matches)}
}

func (l *Locator) look(at string) entry {
	e, ok := l.entries[at]
	if ok {
		return e
	}
	if parent, ok := l.entries[path.Dir(at)]; ok && parent.info == nil {
		return parent
	}
	info, err := os.Lstat(at)
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		e.target, err = os.Readlink(at)
	}
	if e.denied = errors.Is(err, fs.ErrPermission); err == nil {
		e.info = info
	}
	l.entries[at] = e
	return e
}

// A Place is where a path leads.
type Place struct {
	Path  string // with no links in it, as far as it exists
	Links []policy.Link
	Info  fs.FileInfo // nil if nothing is there
	// Locked is the directory on the way that could not be searched, if any.
	Locked string
}

// Find follows the links in an absolute path.
func (l *Locator) Find(at string) Place {
	p, rest := Place{Path: "/", Info: l.look("/").info}, at
	// Most paths lie close below one that has been found to be real.
	for cut, tries := len(at), 2; tries > 0 && cut > 0; tries-- {
		if cut = strings.LastIndexByte(at[:cut], '/'); cut > 0 && l.real[at[:cut]] {
			p, rest = Place{Path: at[:cut], Info: l.look(at[:cut]).info}, at[cut+1:]
			break
		}
	}
	for rest != "" {
		var name string
		if name, rest, _ = strings.Cut(rest, "/"); name == "" || name == "." {
			continue
		}
		next := path.Join(p.Path, name)
		e := l.look(next)
		switch {
		case e.info == nil || e.target != "" && len(p.Links) == maxLinks:
			if e.denied {
				p.Locked = p.Path
			}
			p.Path, p.Info = path.Join(next, rest), nil
			return p
		case e.target == "":
			p.Path, p.Info, l.real[next] = next, e.info, true
		default:
			p.Links = append(p.Links, policy.Link{Path: next, Target: e.target})
			if rest = e.target + "/" + rest; path.IsAbs(e.target) {
				p.Path, p.Info = "/", l.look("/").info
			}
		}
	}
	return p
}

// Info returns what was at a path with no links in it, or nil.
func (l *Locator) Info(at string) fs.FileInfo { return l.look(at).info }

// Stat reports whether a path with no links in it exists, and as what.
func (l *Locator) Stat(at string) (exists, dir bool) {
	e := l.look(at)
	exists = e.info != nil && e.target == ""
	return exists, exists && e.info.IsDir()
}

// Links returns the links that lead from a path to its real one.
func (l *Locator) Links(at string) []policy.Link { return l.Find(at).Links }
