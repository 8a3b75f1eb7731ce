package checkpoint

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/policy"
)

// A Verb says what an undo does at a path.
type Verb string

// The verbs. Their names appear in JSON output.
const (
	Restore  Verb = "restore"
	Recreate Verb = "recreate"
	Remove   Verb = "remove"
)

// An Action is one thing that an undo does.
type Action struct {
	Path string `json:"path"` // relative, if it is in the workspace; a directory's ends in /
	Verb Verb   `json:"action"`
	// Yours marks what changed while no run was going on.
	Yours bool `json:"yours,omitempty"`
	// Unsaved marks what no checkpoint holds as it is now, so this cannot be taken back.
	Unsaved bool `json:"unsaved,omitempty"`
	// Guarded marks what is protected or hidden, and was named.
	Guarded    bool `json:"guarded,omitempty"`
	Repository bool `json:"repository,omitempty"` // one of git's own files

	change // from the present to the checkpoint
	hidden bool
}

// A Plan is what an undo would do.
type Plan struct {
	ID      string    `json:"id"`
	Actions []Action  `json:"actions"`
	Refs    []Ref     `json:"refs"`
	Left    Omissions `json:"left"` // what differs, and stays as it is

	query   Query
	objects *objects
}

// Empty reports whether the undo would change nothing.
func (p *Plan) Empty() bool { return len(p.Actions) == 0 }

// Query returns the query that carries out this plan.
func (p *Plan) Query() Query { return p.query }

// Digest identifies what the plan does outside git's own files, and the change
// itself for a guarded file.
func (p *Plan) Digest() string {
	sum := sha256.New()
	fmt.Fprintln(sum, p.ID)
	for _, a := range p.Actions {
		if !a.Repository || a.Guarded {
			fmt.Fprintf(sum, "%q\n", a.identity())
		}
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}

func (a *Action) identity() string {
	id := fmt.Sprint(a.path, "\x00", a.Verb, a.Yours, a.Unsaved)
	if a.Guarded {
		id += a.from.hash.String()
	}
	return id
}

// Covers returns ErrChanged if a later plan does anything that this one did not show.
func (p *Plan) Covers(later *Plan) error {
	shown := make(map[string]bool, len(p.Actions))
	var locked []string // the undo itself is the first to look into these
	for _, a := range p.Actions {
		if shown[a.identity()] = true; a.from.why == unreadable {
			locked = append(locked, a.path)
		}
	}
	for _, a := range later.Actions {
		expected := a.Repository || slices.ContainsFunc(locked, func(dir string) bool { return policy.Within(a.path, dir) })
		if !shown[a.identity()] && (a.Guarded || !expected) {
			return fmt.Errorf("%w (%s), so nothing was undone; run it again to see the new plan", ErrChanged, policy.Quote(a.Path))
		}
	}
	return nil
}

// TouchesHidden reports whether the plan changes a hidden file.
func (p *Plan) TouchesHidden() bool {
	return slices.ContainsFunc(p.Actions, func(a Action) bool { return a.hidden })
}

// PlanUndo says what Undo would do now. It changes none of the user's files.
func (s *Store) PlanUndo(ctx context.Context, q Query) (plan *Plan, err error) {
	err = s.withRecords(ctx, q, func(t *session, records []*record, all guards) error {
		now, err := t.scan(t.newScanner(all), records[0].Roots, true)
		if err == nil {
			plan, err = t.plan(q, records, now.roots, all)
		}
		return err
	})
	return plan, err
}

// A planner turns changes into actions.
type planner struct {
	*session
	q         Query
	guards    guards
	then, now []root

	repositories map[string]*repository
	actions      []Action
	left         omitter
	occupied     map[string]bool // directories in which something stays
}

func (t *session) plan(q Query, records []*record, now []root, all guards) (*Plan, error) {
	q.From = records[0].ID
	p := &planner{
		session: t, q: q, guards: all, then: records[0].Roots, now: now,
		repositories: make(map[string]*repository), occupied: make(map[string]bool),
	}
	if err := t.checkPaths(q, p.then, now); err != nil {
		return nil, err
	}
	if err := p.checkUnchanged(); err != nil {
		return nil, err
	}
	if err := t.objects.compare(t.ctx, now, p.then, p.consider); err != nil {
		return nil, err
	}
	p.spareOccupied()
	plan := &Plan{ID: q.From, Actions: append([]Action{}, p.actions...), Refs: []Ref{}, query: q, objects: t.objects}
	for _, dir := range slices.Sorted(maps.Keys(p.repositories)) {
		if err := p.planRefs(plan, p.repositories[dir]); err != nil {
			return nil, err
		}
	}
	plan.Left = p.left.list()
	return plan, t.markYours(plan, records, now)
}

func (p *planner) repository(c change) *repository {
	if p.repositories[c.gitDir] == nil {
		p.repositories[c.gitDir] = p.openRepository(c.gitDir, p.then, p.now)
	}
	return p.repositories[c.gitDir]
}

// checkUnchanged passes over the index and objects of git, which a mere git status rewrites.
func (p *planner) checkUnchanged() error {
	if p.q.To == "" {
		return nil
	}
	i, err := p.find(p.q.To)
	if err != nil {
		return err
	}
	var changed string
	err = p.objects.compare(p.ctx, p.now, p.Records[i].Roots, func(c change) bool {
		harmless := c.to.kind == absent && c.from.why == rebuildable || c.gitDir != "" && (filepath.Base(c.path) == "index" || p.repository(c).keeps(c))
		if !harmless && changed == "" {
			changed = c.path
		}
		return false
	})
	if changed != "" {
		return fmt.Errorf("%w (%s), so nothing was undone", ErrChanged, policy.Quote(p.name(changed)))
	}
	return err
}

// leave notes that a path stays as it is. Without a reason, the user is not told.
func (p *planner) leave(c change, why string) bool {
	if why != "" {
		p.left.add(p.name(c.path), why)
	}
	for dir := filepath.Dir(c.path); c.from.kind != absent && !p.occupied[dir]; dir = filepath.Dir(dir) {
		p.occupied[dir] = true
	}
	return false
}

// consider plans one change, and reports whether to go on below it.
func (p *planner) consider(c change) bool {
	a := Action{Path: p.name(c.path), Verb: Restore, Repository: c.gitDir != "", change: c}
	level := p.guards.level(c.path)
	switch {
	case !p.q.selects(c.path) && !p.q.leadsTo(c.path):
		return p.leave(c, "")
	case !p.q.selects(c.path) && (c.to.kind != directory || c.from.kind == directory):
		p.leave(c, "")
		return c.from.kind == directory
	case c.to.kind == skipped && c.to.why == rebuildable && c.from.kind != absent:
		return p.leave(c, "")
	case c.to.kind == skipped:
		return p.leave(c, "not in the checkpoint: "+c.to.why.String())
	case c.to.kind == absent && findRoot(p.then, storedPath(c.path)) != nil:
		return p.leave(c, "did not exist then")
	case c.gitDir != "" && p.repository(c).keeps(c):
		return p.leave(c, "")
	case level != writable && p.q.selects(c.path) && !p.q.names(c.path, p.guards):
		return p.leave(c, []string{protected: "protected", hidden: "hidden"}[level]+"; name it after -- to restore it")
	case c.from.kind == skipped && !p.mayDiscard(c):
		return p.leave(c, "not recorded: "+c.from.why.String())
	}
	a.Guarded, a.hidden = level != writable, level == hidden
	a.Unsaved = c.from.kind == skipped && c.from.why != special && c.from.why != unreadable
	switch {
	case c.from.kind == absent:
		a.Verb = Recreate
	case c.to.kind == absent:
		a.Verb = Remove
	}
	if c.to.kind == directory || c.to.kind == absent && c.from.kind == directory {
		a.Path += "/"
	}
	p.actions = append(p.actions, a)
	return true
}

// mayDiscard reports whether an undo may replace or remove what the present
// checkpoint lacks. It removes a file with content only if it is asked to by name.
func (p *planner) mayDiscard(c change) bool {
	switch c.from.why {
	case special:
		return true
	case unreadable: // once unlocked, it is recorded like the rest
		return !p.unlocked
	case huge, sparse, changing, noRoom:
		return c.to.kind != absent || slices.ContainsFunc(p.q.Paths, func(named string) bool { return policy.Within(c.path, named) })
	case tooMany:
		return c.to.kind == directory
	}
	return false
}

// spareOccupied drops the removal of each directory in which something stays.
func (p *planner) spareOccupied() {
	p.actions = slices.DeleteFunc(p.actions, func(a Action) bool {
		spared := p.occupied[a.path] && a.from.kind == directory && a.to.kind != directory
		if spared && a.to.kind != absent {
			p.left.add(a.Path, "a directory that cannot be emptied is in its place")
		}
		return spared
	})
}

func (p *planner) planRefs(plan *Plan, r *repository) error {
	for _, ref := range p.movedRefs(r.dir, r.now, r.then) {
		c := change{path: r.dir + "/" + ref.Name, from: entry{kind: regular}}
		if ref.From == "" {
			c.from.kind = absent
		}
		if r.theirs[ref.Name] {
			p.left.add(ref.Name, "belongs to another worktree")
		} else if p.q.selects(r.dir) && !r.keeps(c) {
			plan.Refs = append(plan.Refs, ref)
		}
	}
	if e, _ := p.objects.lookup(p.now, r.dir+"/reftable"); e.kind == directory && len(r.others) > 0 {
		p.left.add(p.name(r.dir)+"/reftable", "holds other worktrees' branches too, so no branch is restored")
	}
	packed := r.dir + "/packed-refs"
	i := slices.IndexFunc(plan.Actions, func(a Action) bool { return a.path == packed })
	if i < 0 || len(r.theirs) == 0 {
		return nil
	}
	a := &plan.Actions[i]
	var contents [2][]byte
	for i, e := range []entry{a.to, a.from} {
		var err error
		if e.kind == regular {
			contents[i], err = p.objects.read(e.hash)
		}
		if err != nil {
			return err
		}
	}
	merged := r.mergePacked(contents[0], contents[1])
	if a.from.kind == regular && string(merged) == string(r.mergePacked(contents[1], contents[1])) {
		plan.Actions = slices.Delete(plan.Actions, i, i+1) // only their lines differ
		return nil
	}
	if a.to.kind != regular {
		a.to, a.Verb = a.from, Restore
	}
	var err error
	a.to.kind, a.to.size = regular, int64(len(merged))
	a.to.hash, err = p.objects.add(merged)
	return err
}

// markYours marks what changed between runs, or since the last one ended.
func (t *session) markYours(plan *Plan, records []*record, now []root) error {
	actions := make(map[string]*Action, len(plan.Actions))
	for i := range plan.Actions {
		actions[plan.Actions[i].path] = &plan.Actions[i]
	}
	present := &record{Checkpoint: Checkpoint{Outside: len(t.liveRuns()) == 0}, Roots: now}
	records = append(slices.Clone(records), present)
	for _, r := range now {
		before := records[0].Roots
		for _, rec := range records[1:] {
			after := findRoot(rec.Roots, r.Path)
			if after == nil {
				continue
			}
			// After a checkpoint that lacks this root, no run was changing it.
			if rec.Outside || findRoot(records[slices.Index(records, rec)-1].Roots, r.Path) == nil {
				err := t.objects.compare(t.ctx, before, []root{*after}, func(c change) bool {
					if a := actions[c.path]; a != nil && c.known() {
						a.Yours = true
					}
					return c.known()
				})
				if err != nil {
					return err
				}
			}
			before = rec.Roots
		}
	}
	return nil
}
