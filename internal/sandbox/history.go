package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/checkpoint"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/resolve"
)

// A History is the checkpoints of a workspace. Paths in its queries are as a user would type them.
type History struct {
	store  *checkpoint.Store
	at     resolve.Location
	base   string // where relative paths start
	policy func() *policy.Policy
}

// OpenHistory returns the history of the workspace or seat that the options
// name. With neither, that is the nearest directory around the current one that has any.
func OpenHistory(opts Options) (*History, error) {
	at, err := resolve.Locate(opts)
	if err != nil {
		return nil, err
	}
	h := &History{store: checkpoint.Open(at.Dirs, at.Workspace), at: at, base: at.Workspace}
	for dir := at.Workspace; opts.Workspace == "" && dir != "/"; dir = filepath.Dir(dir) {
		if store := checkpoint.Open(at.Dirs, dir); store.Exists() {
			h.store, h.at.Workspace, h.at.Spelled = store, dir, dir
			break
		}
	}
	h.policy = func() *policy.Policy {
		// Each checkpoint has its own policy's limits. So settings that are
		// broken now, perhaps by what is to be undone, need not stop an undo.
		r, err := resolve.Preview(Options{Workspace: h.at.Workspace, Seat: opts.Seat, Layers: opts.Layers, Environ: opts.Environ})
		if err != nil {
			return nil
		}
		return r.Policy
	}
	return h, nil
}

// History returns the checkpoints of the sandbox's workspace.
func (s *Sandbox) History() *History {
	return &History{store: checkpoint.Open(s.at.Dirs, s.Workspace()), at: s.at, base: s.Workspace(), policy: s.Policy}
}

// Workspace returns the real path of the directory whose history this is.
func (h *History) Workspace() string { return h.at.Workspace }

// List returns the checkpoints.
func (h *History) List() (checkpoint.Listing, error) { return h.store.List() }

// path follows no link, as one in the workspace may be the very thing to undo.
func (h *History) path(typed string) string {
	path := h.at.Dirs.Abs(typed, h.base)
	if h.at.Spelled != "" && policy.Within(path, h.at.Spelled) && !policy.Within(path, h.at.Workspace) {
		return h.at.Workspace + strings.TrimPrefix(path, h.at.Spelled)
	}
	return path
}

func (h *History) complete(q checkpoint.Query) (checkpoint.Query, error) {
	if slices.Contains(q.Paths, "") {
		return q, errors.New("a path is empty; is a variable unset?")
	}
	q.Paths, q.Policy = slices.Clone(q.Paths), h.policy()
	for i, typed := range q.Paths {
		q.Paths[i] = h.path(typed)
	}
	if q.Shareable {
		q.Ignore = h.at.GlobalIgnore()
	}
	return q, nil
}

// Diff compares a checkpoint with another, or with the present.
func (h *History) Diff(ctx context.Context, q checkpoint.Query) (*checkpoint.Diff, error) {
	q, err := h.complete(q)
	if err != nil {
		return nil, err
	}
	return h.store.Diff(ctx, q)
}

// Content returns a file as it was in a checkpoint, or nil if it was not there.
func (h *History) Content(ctx context.Context, id, path string, limit int64) ([]byte, error) {
	return h.store.Content(ctx, checkpoint.Query{From: id, Policy: h.policy()}, h.path(path), limit)
}

// PlanUndo says what an undo would do. It changes nothing.
func (h *History) PlanUndo(ctx context.Context, q checkpoint.Query) (*checkpoint.Plan, error) {
	q, err := h.complete(q)
	if err != nil {
		return nil, err
	}
	return h.store.PlanUndo(ctx, q)
}

// Undo carries out a plan. It fails with checkpoint.ErrChanged if it would now
// have to do more than the plan shows.
func (h *History) Undo(ctx context.Context, plan *checkpoint.Plan) (checkpoint.Result, error) {
	return h.UndoIf(ctx, plan.Query(), plan.Covers)
}

// UndoIf pauses the sandboxes that can write in the checkpoint's directories,
// plans the undo, and carries it out if approve accepts the plan.
func (h *History) UndoIf(ctx context.Context, q checkpoint.Query, approve func(*checkpoint.Plan) error) (checkpoint.Result, error) {
	q, err := h.complete(q)
	if err != nil {
		return checkpoint.Result{}, err
	}
	roots, err := h.store.Roots(q.From)
	if err != nil {
		return checkpoint.Result{}, err
	}
	running, err := h.pause(roots)
	defer running.resume()
	if err != nil {
		return checkpoint.Result{}, err
	}
	result, err := h.store.Undo(ctx, q, func(plan *checkpoint.Plan) error {
		if plan.TouchesHidden() && len(running.names) > 0 {
			return fmt.Errorf("a hidden file is not restored while sandbox %s runs, which might then see it; end that first", running.names[0])
		}
		return approve(plan)
	})
	result.Notes = append(result.Notes, running.notes...)
	return result, err
}

// paused holds the sandboxes that run in some directories.
type paused struct {
	names, notes []string
	holds        []*os.File
}

func (p paused) resume() {
	for _, hold := range p.holds {
		if _, err := hold.Write([]byte{0}); err == nil {
			_, _ = hold.Read(make([]byte, 1))
		}
		hold.Close()
	}
}

func (h *History) pause(dirs []string) (p paused, _ error) {
	all, err := control.List(h.at.Dirs)
	for _, a := range all {
		_, files, failure := a.Ask(control.Request{Pause: dirs})
		p.holds = append(p.holds, files...)
		switch ours := a.Scope == control.Scope(h.at); {
		case len(files) > 0:
			p.names = append(p.names, a.Name)
		case failure == nil, errors.Is(failure, control.ErrEnded), !ours:
		case errors.Is(failure, control.ErrSuspended):
			p.names = append(p.names, a.Name)
			p.notes = append(p.notes, "Sandbox "+a.Name+" is suspended, so whatever it runs in the background was not paused.")
		default:
			return p, fmt.Errorf("sandbox %s cannot be paused, so nothing was undone: %w", a.Name, failure)
		}
	}
	return p, err
}
