package settings

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
)

// maxScanned bounds the directory entries that one pattern is tried against.
const maxScanned = 500_000

// A savedPath records where a path led when the user granted it, so that a
// link which a sandbox plants later cannot move the grant.
type savedPath struct {
	Path   string `json:"path"`
	Target string `json:"target"`
	// Inherited marks a main worktree's grant, which reopens nothing that is hidden.
	Inherited bool `json:"inherited,omitempty"`
}

func savePath(path string) savedPath { return savedPath{Path: path, Target: realPath(path)} }

// realPath follows the links in a path. It leaves a path with a dangling link
// as it is, so that nothing which appears behind that link is ever granted.
func realPath(path string) string {
	place := paths.Find(path)
	if slices.ContainsFunc(place.Links, func(link policy.Link) bool { return paths.Find(link.Path).Info == nil }) {
		return path
	}
	return place.Path
}

// apply ties a rule to the saved target. It drops the rule, with a note in the
// layer, if the path as it was granted now leads elsewhere.
func (p savedPath) apply(r policy.Rule, layer *policy.Layer) policy.Rule {
	r.Target, r.Glob, r.NoFollow = p.Target, false, true
	if p.Inherited {
		r.Yields, r.Detail = true, "from the main worktree"
	}
	if p.Path == p.Target {
		return r // whoever follows Target's links sees any change
	}
	r.Via = p.Path
	if realPath(p.Path) == p.Target {
		return r
	}
	reason := p.Path + " no longer leads there"
	layer.WarnAs(policy.Action, r.Source, "%s is not granted: %s; grant it again if you mean it", p.Target, reason)
	return r.Ignore(reason)
}

// savePaths records where a rule's path leads, or each match of its pattern.
func savePaths(r policy.Rule) ([]savedPath, error) {
	if !r.Glob {
		return []savedPath{savePath(r.Target)}, nil
	}
	base, pattern := policy.SplitGlob(r.Target)
	tree := &boundedFS{FS: os.DirFS(base)}
	matches, err := doublestar.Glob(tree, pattern, doublestar.WithNoFollow())
	if err != nil || tree.scanned > maxScanned || len(matches) > policy.MaxRules {
		return nil, fmt.Errorf("%s: %s is past the limit of %d matches among %d files; name a directory in its place", r.Source, r.Target, policy.MaxRules, maxScanned)
	}
	paths := []savedPath{}
	for _, match := range matches {
		paths = append(paths, savePath(filepath.Join(base, match)))
	}
	return paths, nil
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
