package checkpoint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/printable"
)

// A Query picks the two states of a diff or an undo, and the paths in them.
type Query struct {
	From string // "" is the start of the last run
	// To is "" for the present. An undo always starts from the present, and with
	// To set it fails with ErrChanged unless the files are as they were then.
	To    string
	Paths []string // absolute, with no link above them; none means all
	// KeepHidden keeps the content of a hidden file out of a diff even if it is named.
	KeepHidden bool
	// Shareable leaves out of a diff all but files of the workspace that the
	// sandbox could read and that git does not ignore.
	Shareable bool
	// Ignore holds the user's own ignore patterns, for Shareable.
	Ignore []byte
	// Policy, if set, adds what it protects or hides to what the runs' policies did.
	Policy *policy.Policy
}

// selects reports whether a path is asked for.
func (q *Query) selects(path string) bool {
	return len(q.Paths) == 0 || slices.ContainsFunc(q.Paths, func(named string) bool { return policy.Within(path, named) })
}

// leadsTo reports whether a directory lies above a path that is asked for.
func (q *Query) leadsTo(dir string) bool {
	return slices.ContainsFunc(q.Paths, func(named string) bool { return policy.Within(named, dir) })
}

// names reports whether a guarded path was asked for by a name that is itself as
// guarded. Naming the directory around it is not enough.
func (q *Query) names(path string, all guards) bool {
	return slices.ContainsFunc(q.Paths, func(named string) bool { return policy.Within(path, named) && all.level(named) >= all.level(path) })
}

// A Status says how a path differs.
type Status string

// The statuses. Their names appear in JSON output.
const (
	Added    Status = "added"
	Modified Status = "modified"
	Deleted  Status = "deleted"
)

// A File is one changed file, link or empty directory.
type File struct {
	Path    string `json:"path"` // relative, if it is in the workspace; a directory's ends in /
	Status  Status `json:"status"`
	Added   int    `json:"added"` // lines
	Removed int    `json:"removed"`
	Binary  bool   `json:"binary,omitempty"`
	// Withheld says why the change of content is not shown, if it is not.
	Withheld string `json:"withheld,omitempty"`

	change
}

// describe reports false for a directory that its files stand for.
func (s *Store) describe(c change) (f File, listed bool) {
	f = File{Path: s.name(c.path), Status: Modified, change: c}
	isFile := func(e entry) bool { return e.kind == regular || e.kind == symlink }
	switch {
	case c.from.kind == absent, c.from.kind == directory && isFile(c.to):
		f.Status = Added
	case c.to.kind == absent, c.to.kind == directory && isFile(c.from):
		f.Status = Deleted
	}
	switch {
	case !c.known():
		f.Withheld = "not recorded: " + max(c.from.why, c.to.why).String()
	case !isFile(c.from) && !isFile(c.to):
		f.Path += "/"
		empty := hash(sha256.Sum256(nil))
		return f, f.Status == Modified || c.from.hash == empty || c.to.hash == empty
	}
	return f, true
}

// A Diff is what changed between two states.
type Diff struct {
	Version int     `json:"version"`
	From    string  `json:"from"`
	To      string  `json:"to,omitempty"`
	Summary Summary `json:"summary"`
	Files   []File  `json:"files"`
	Refs    []Ref   `json:"refs"` // of git

	objects *objects
	base    string // where the paths of a patch start
}

// withRecords locks the store, and calls f with the checkpoint that a query
// starts from and all later ones.
func (s *Store) withRecords(ctx context.Context, q Query, f func(*session, []*record, guards) error) error {
	if _, err := s.Roots(q.From); err != nil {
		return err // before locking creates a store
	}
	return s.update(ctx, func(t *session) error {
		i, err := t.find(q.From)
		if err != nil {
			return err
		}
		records := slices.Clone(t.Records[i:])
		all, err := t.objects.guardsOf(records, q.Policy)
		if err != nil {
			return err
		}
		return f(t, records, all)
	})
}

// Roots returns the directories that a checkpoint covers.
func (s *Store) Roots(id string) (paths []string, err error) {
	x, err := s.readIndex()
	if err != nil {
		return nil, err
	}
	i, err := x.find(id)
	if err != nil {
		return nil, err
	}
	for _, r := range x.Records[i].Roots {
		paths = append(paths, string(r.Path))
	}
	return paths, nil
}

// Diff compares a checkpoint with another, or with the present.
func (s *Store) Diff(ctx context.Context, q Query) (*Diff, error) {
	d := &Diff{Version: 1, To: q.To, Files: []File{}, Refs: []Ref{}, base: workTree(s.workspace)}
	if q.Shareable {
		d.base = s.workspace
	}
	return d, s.withRecords(ctx, q, func(t *session, records []*record, all guards) error {
		d.From, d.objects = records[0].ID, t.objects
		from, to := records[0].Roots, []root(nil)
		if q.To == "" {
			now, err := t.scan(t.newScanner(all), from, true)
			if to = now.roots; err != nil {
				return err
			}
		} else {
			i, err := t.find(q.To)
			if err != nil {
				return err
			}
			earlier, err := t.objects.guardsOf(t.Records[i:i+1], nil)
			if to, all = t.Records[i].Roots, append(all, earlier...); err != nil {
				return err
			}
		}
		if err := t.checkPaths(q, from, to); err != nil {
			return err
		}
		return t.fill(d, q, from, to, all)
	})
}

func (t *session) fill(d *Diff, q Query, from, to []root, all guards) error {
	var ignorers []*ignorer
	for _, roots := range [][]root{from, to} {
		read := func(path string) []byte { return t.objects.text(roots, path, maxIgnoreSize) }
		ignorers = append(ignorers, &ignorer{top: t.workspace, read: read, global: parseIgnore(q.Ignore)})
	}
	unshared := func(c change) bool {
		isDir := c.from.kind == directory || c.to.kind == directory
		return !policy.Within(c.path, t.workspace) || c.gitDir != "" || !c.known() || all.level(c.path) == hidden ||
			slices.ContainsFunc(ignorers, func(g *ignorer) bool { return g.ignores(c.path, isDir) })
	}
	var gitDirs []string
	err := t.objects.compare(t.ctx, from, to, func(c change) bool {
		switch {
		case q.Shareable && unshared(c), c.from.kind == absent && c.to.why == rebuildable:
			return false
		case !q.selects(c.path):
			return q.leadsTo(c.path) && c.known()
		case c.gitDir != "":
			if d.Summary.Repository = true; !slices.Contains(gitDirs, c.gitDir) {
				gitDirs = append(gitDirs, c.gitDir)
			}
			if all.level(c.path) == writable { // of git's files, only config and hooks are for people
				return c.known()
			}
		}
		if f, listed := t.describe(c); listed {
			if all.level(c.path) == hidden && (q.KeepHidden || !q.names(c.path, all)) {
				f.Withheld = "hidden; usher diff shows it if you name it"
			}
			d.Files = append(d.Files, f)
		}
		return c.known()
	})
	for i := 0; i < len(d.Files) && err == nil; i++ {
		if err = context.Cause(t.ctx); err == nil {
			err = t.objects.countLines(&d.Files[i])
		}
		d.Summary.add(d.Files[i])
	}
	for _, dir := range gitDirs {
		d.Refs = append(d.Refs, t.movedRefs(dir, t.objects.refs(from, dir), t.objects.refs(to, dir))...)
	}
	return err
}

// checkPaths refuses a path that neither state has, which is mostly a typing mistake.
func (t *session) checkPaths(q Query, from, to []root) error {
	for _, path := range q.Paths {
		before, err := t.objects.lookup(from, path)
		if err != nil {
			return err
		}
		after, err := t.objects.lookup(to, path)
		if err != nil {
			return err
		}
		if before.kind == absent && after.kind == absent {
			return fmt.Errorf("%s is neither in the checkpoint nor among the files that it covers now; check the spelling, or see usher diff --stat",
				printable.Quote(t.name(path)))
		}
	}
	return nil
}

// maxText is the size past which a file is treated as binary.
const maxText = 4 << 20

// content returns what a patch shows of an entry, or false if it is binary.
func (o *objects) content(e entry) (data []byte, isText bool, err error) {
	if e.kind != regular {
		return []byte(e.target), true, nil
	} else if e.size > maxText {
		return nil, false, nil
	}
	data, err = o.read(e.hash)
	return data, bytes.IndexByte(data, 0) < 0, err
}

func (o *objects) countLines(f *File) error {
	if f.Withheld != "" {
		return nil
	}
	text, binary, err := o.hunks(f.from, f.to)
	f.Binary = binary
	for line := range bytes.Lines(text) {
		switch line[0] {
		case '+':
			f.Added++
		case '-':
			f.Removed++
		}
	}
	return err
}

// Content returns a file as it was in a checkpoint, or nil if it was not there.
// It refuses one that is hidden, or larger than limit.
func (s *Store) Content(ctx context.Context, q Query, path string, limit int64) (data []byte, err error) {
	err = s.withRecords(ctx, q, func(t *session, records []*record, all guards) error {
		e, err := t.objects.lookup(records[0].Roots, path)
		shown := printable.Quote(t.name(path))
		switch {
		case err != nil || e.kind == absent:
		case all.level(path) == hidden:
			err = fmt.Errorf("%s is hidden; to see it, run: usher diff %s -- %s", shown, records[0].ID, policy.Quote(t.name(path)))
		case e.kind == skipped:
			err = fmt.Errorf("%s was not recorded: %s", shown, e.why)
		case e.kind == directory:
			err = fmt.Errorf("%s was a directory", shown)
		case e.size > limit:
			err = fmt.Errorf("%s is larger than the limit of %d MiB", shown, limit>>20)
		case e.kind == symlink:
			data = []byte(e.target)
		default:
			data, err = t.objects.read(e.hash)
		}
		return err
	})
	return data, err
}
