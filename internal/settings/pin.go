package settings

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/usher/usher/internal/locate"
	"github.com/usher/usher/internal/policy"
)

// maxScanned bounds the directory entries that one pattern is tried against.
const maxScanned = 500_000

// A pin records where a path led when the user granted it, so that a link
// which a sandbox plants later cannot move the grant.
type pin struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

func newPin(path string) pin { return pin{path, realPath(path)} }

// realPath follows the links in a path. It leaves a path with a dangling link
// as it is, so that nothing which appears behind that link is ever granted.
func realPath(path string) string {
	place := locate.Find(path)
	if slices.ContainsFunc(place.Links, func(link policy.Link) bool { return locate.Find(link.Path).Info == nil }) {
		return path
	}
	return place.Path
}

// apply ties a rule to the pinned target. It drops the rule, with a note in the
// layer, if the path as it was granted now leads elsewhere.
func (p pin) apply(r policy.Rule, layer *policy.Layer) policy.Rule {
	r.Target, r.Glob, r.Pinned = p.Target, false, true
	if p.Path == p.Target {
		return r // whoever follows Target's links sees any change
	}
	r.Via = p.Path
	if realPath(p.Path) == p.Target {
		return r
	}
	reason := p.Path + " no longer leads there"
	layer.Warn(r.Source, "%s is not granted: %s; grant it again if you mean it", p.Target, reason)
	return r.Ignore(reason)
}

// pinsFor returns a pin for a rule's path, or for each match of its pattern.
func pinsFor(r policy.Rule) ([]pin, error) {
	if !r.Glob {
		return []pin{newPin(r.Target)}, nil
	}
	base, pattern := policy.SplitGlob(r.Target)
	tree := &boundedFS{FS: os.DirFS(base)}
	matches, err := doublestar.Glob(tree, pattern, doublestar.WithNoFollow())
	if err != nil || tree.scanned > maxScanned || len(matches) > policy.MaxRules {
		return nil, fmt.Errorf("%s: %s is past the limit of %d matches among %d files; name a directory in its place", r.Source, r.Target, policy.MaxRules, maxScanned)
	}
	pins := []pin{}
	for _, match := range matches {
		pins = append(pins, newPin(filepath.Join(base, match)))
	}
	return pins, nil
}

// A boundedFS looks empty once maxScanned entries have been listed.
type boundedFS struct {
	fs.FS
	scanned int
}

func (b *boundedFS) Stat(name string) (fs.FileInfo, error) { return fs.Stat(b.FS, name) }

func (b *boundedFS) ReadDir(name string) ([]fs.DirEntry, error) {
	if b.scanned > maxScanned {
		return nil, nil
	}
	entries, err := fs.ReadDir(b.FS, name)
	b.scanned += len(entries)
	return entries, err
}
