// Package paths ties the paths in rules to the machine's files: it follows
// links, expands patterns and notes what is missing. A sandbox may have
// written some of those files, so none of that can widen a grant.
package paths

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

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
	// GrantedFiles, if set, gathers over one sandbox's life the paths of the files
	// that were granted for writing inside a writable directory.
	GrantedFiles *sync.Map
	// NoScan keeps every pattern's matches from Earlier.
	NoScan bool
	// Gate says which denies hold by name, whenever a file appears.
	Gate Gate

	matched map[string]matches // by patternKey
	lapsed  []policy.Rule
	granted []string // the paths of all grants, if patterns go unscanned
	sockets []string // the machine's, once Confine has needed them
	entries map[string]entry
	real    map[string]bool // paths that exist and have no link in them
}

type entry struct {
	info   fs.FileInfo // nil if it is not there
	target string      // of a link
	err    error       // why it is not there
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
	e.err = err
	if err == nil {
		e.info = info
	}
	l.entries[at] = e
	return e
}

// A Place is where a path leads.
type Place struct {
	Path  string // with no links in it, unless they form a loop
	Links []policy.Link
	Left  []string    // the directories that were left by ".."
	Info  fs.FileInfo // nil if nothing is there
	Err   error       // why not
	// Locked is the directory on the way that could not be searched, if any.
	Locked string
}

// Steerable returns the first link on the way that lies in a writable
// directory, or else such a directory that the way leaves again, or "".
// Whoever can write there decides where the path leads.
func (p Place) Steerable(writable func(dir string) bool) string {
	for _, link := range p.Links {
		if writable(path.Dir(link.Path)) {
			return link.Path
		}
	}
	if i := slices.IndexFunc(p.Left, writable); i >= 0 {
		return p.Left[i]
	}
	return ""
}

// Find follows the links in an absolute path, dangling ones too. Past a part
// that is missing, it goes on as if that were an empty directory.
func (l *Locator) Find(at string) Place {
	p, rest := Place{Path: "/"}, at
	// Most paths lie close below one that has been found to be real.
	for cut, tries := len(at), 2; tries > 0 && cut > 0; tries-- {
		if cut = strings.LastIndexByte(at[:cut], '/'); cut > 0 && l.real[at[:cut]] {
			p.Path, rest = at[:cut], at[cut+1:]
			break
		}
	}
	for rest != "" {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		switch name {
		case "", ".":
			continue
		case "..":
			p.Left, p.Path = append(p.Left, p.Path), path.Dir(p.Path)
			continue
		}
		next := strings.TrimSuffix(p.Path, "/") + "/" + name
		switch e := l.look(next); {
		case e.info == nil:
			if p.Err == nil && errors.Is(e.err, fs.ErrPermission) {
				p.Locked = p.Path
			}
			p.Path, p.Err = next, cmp.Or(p.Err, e.err)
			if !strings.Contains(rest, "..") { // nothing below it is there either
				p.Path, rest = path.Join(next, rest), ""
			}
		case e.target == "":
			p.Path, l.real[next] = next, true
		case len(p.Links) == maxLinks:
			p.Path, p.Err = path.Join(next, rest), syscall.ELOOP
			return p
		default:
			p.Links = append(p.Links, policy.Link{Path: next, Target: e.target})
			rest = e.target + "/" + rest
			if path.IsAbs(e.target) {
				p.Path = "/"
			}
		}
	}
	if p.Err == nil {
		p.Info = l.Info(p.Path)
	}
	return p
}

// Find follows the links in one path, as they are now.
func Find(at string) Place { return New().Find(at) }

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
