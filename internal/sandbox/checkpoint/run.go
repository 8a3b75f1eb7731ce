package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/usher/usher/internal/policy"
)

// An added directory is recorded only if it is no larger than this when it is granted.
const (
	maxAddedEntries = 100_000
	maxAddedBytes   = 1 << 30
)

// maxGuards bounds the policies that are remembered for one state of a root.
const maxGuards = 16

// A Run takes the checkpoints of one sandbox.
type Run struct {
	// Command names the run in the list.
	Command string
	Limits  Limits
	// Progress, if set, hears how far the first scan of the workspace is. The
	// last call has done equal to total.
	Progress func(done, total int64)

	store *Store

	mu       sync.Mutex
	recorded Recorded
	accepted []storedPath
	refused  map[storedPath]bool
	live     *os.File
	ended    bool
}

// Recorded says which checkpoints a run began and ended with.
type Recorded struct {
	First, Last string
	Changes     Summary // between the two; set once the run has ended
	LeftOut     Omissions
}

// NewRun returns a run that has no checkpoint yet.
func (s *Store) NewRun() *Run { return &Run{store: s, refused: make(map[storedPath]bool)} }

// Recorded returns what the run has recorded, if anything.
func (r *Run) Recorded() (Recorded, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recorded, r.recorded.First != ""
}

// ErrNoRoom comes with a checkpoint that was taken, and lacks some files.
var ErrNoRoom = errors.New("the store or its disk is full")

// Take records all that the policy lets a sandbox write. It adds a checkpoint
// unless nothing has changed since the latest.
func (r *Run) Take(ctx context.Context, p *policy.Policy) error { return r.take(ctx, p, Step) }

// End takes the run's last checkpoint, and prunes what is too old.
func (r *Run) End(ctx context.Context, p *policy.Policy) error { return r.take(ctx, p, End) }

func (r *Run) take(ctx context.Context, p *policy.Policy, kind Kind) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return nil
	}
	if r.ended = kind == End; r.ended {
		defer r.release()
	}
	if r.recorded.First == "" {
		kind = Start
	}
	recorded := r.recorded
	err := r.store.update(ctx, func(t *session) error {
		t.Limits = r.Limits
		rec, err := r.record(t, p, kind, &recorded)
		if err != nil {
			return err
		}
		recorded.Last, recorded.LeftOut = rec.ID, t.LeftOut
		if kind == Start {
			return r.hold(rec.ID)
		}
		if i, err := t.find(recorded.First); err == nil && kind == End {
			if recorded.Changes, _, err = t.summarize(t.Records[i].Roots, rec.Roots); err != nil {
				return err
			}
			return t.expire()
		}
		return nil
	})
	if err != nil {
		return err
	}
	r.recorded = recorded
	if slices.ContainsFunc(recorded.LeftOut, func(o Omission) bool { return o.Reason == noRoom.String() }) {
		return ErrNoRoom
	}
	return nil
}

func (r *Run) record(t *session, p *policy.Policy, kind Kind, recorded *Recorded) (*record, error) {
	if kind == Start {
		if err := t.trim(); err != nil {
			return nil, err
		}
	}
	found, err := r.scan(t, p)
	// Steps give way to newer ones. What could never fit evicts nothing.
	for err == nil && found.lacking > 0 && found.lacking < t.Limits.orDefault().Bytes/2 {
		var freed bool
		if freed, err = t.evictSteps(); err != nil || !freed {
			break
		}
		found, err = r.scan(t, p)
	}
	if err != nil {
		return nil, err
	}
	// Until it was granted, the sandbox could not change a directory. So this is
	// also its state in the run's earlier checkpoints.
	if first, err := t.find(recorded.First); err == nil && kind != Start {
		for _, earlier := range t.Records[first:] {
			for _, root := range found.roots {
				if !overlaps(earlier.Roots, root.Path) {
					earlier.Roots = append(earlier.Roots, root)
				}
			}
		}
	}
	rec, err := t.commit(found, Checkpoint{Kind: kind, Command: r.Command, Outside: kind == Start && len(t.liveRuns()) == 0})
	if err == nil && kind == Start {
		rec.Kept, t.LastRun, recorded.First = true, rec.ID, rec.ID
	}
	return rec, err
}

// overlaps reports whether a path lies in one of the roots.
func overlaps(roots []root, path storedPath) bool {
	return slices.ContainsFunc(roots, func(r root) bool { return policy.Within(string(path), string(r.Path)) })
}

// hold tells other processes that the run is going on.
func (r *Run) hold(first string) (err error) {
	r.release()
	if r.live, err = os.CreateTemp(r.store.dir, runPrefix+first+"-"); err != nil {
		return err
	}
	return syscall.Flock(int(r.live.Fd()), syscall.LOCK_EX)
}

func (r *Run) release() {
	if r.live != nil {
		os.Remove(r.live.Name())
		unlock(r.live)
		r.live = nil
	}
}

// A state is the files at one moment.
type state struct {
	roots   []root
	leftOut Omissions
	lacking int64 // bytes for which there was no room
}

// scan picks the roots, and records them.
func (r *Run) scan(t *session, p *policy.Policy) (state, error) {
	candidates := rootsOf(p)
	// Those that the run has keep their places, whatever is granted around them.
	slices.SortStableFunc(candidates, func(a, b root) int {
		return min(0, slices.Index(r.accepted, b.Path)) - min(0, slices.Index(r.accepted, a.Path))
	})
	var roots []root
	var all guards
	var tooLarge []storedPath
	for _, c := range candidates {
		if overlaps(roots, c.Path) {
			continue
		}
		if len(roots) == maxRoots || policy.Within(p.Frame().Home, string(c.Path)) {
			r.refused[c.Path] = true
		}
		if !r.refused[c.Path] {
			g := guardOf(p, string(c.Path))
			if !slices.Contains(r.accepted, c.Path) && !c.Git && string(c.Path) != t.workspace {
				entries, bytes := t.count(c, g, maxAddedEntries)
				r.refused[c.Path] = entries > maxAddedEntries || bytes > maxAddedBytes
			}
			if !r.refused[c.Path] {
				roots, all = append(roots, c), append(all, g)
				continue
			}
		}
		tooLarge = append(tooLarge, c.Path)
	}
	for i, g := range all {
		data, _ := json.Marshal(g) // strings and numbers
		h, err := t.objects.add(data)
		if err != nil {
			return state{}, err
		}
		if roots[i].Guards = []hash{h}; !slices.Contains(r.accepted, roots[i].Path) {
			r.accepted = append(r.accepted, roots[i].Path)
		}
	}
	s := t.newScanner(all)
	for _, path := range tooLarge {
		s.omitted.add(t.name(string(path)), tooWide.String())
	}
	if r.Progress != nil && len(roots) > 0 && len(t.Scanned) == 0 {
		total, _ := t.count(roots[0], all[0], maxEntries)
		defer r.report(s, total)()
	}
	return t.scan(s, roots, false)
}

// report calls Progress until it is stopped. A quick scan gets no call.
func (r *Run) report(s *scanner, total int64) (stop func()) {
	stopping := make(chan struct{})
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for shown := false; ; shown = true {
			select {
			case <-time.After(100 * time.Millisecond):
				r.Progress(min(s.entries.Load(), total-1), total)
			case <-stopping:
				if shown {
					r.Progress(total, total)
				}
				return
			}
		}
	})
	return func() {
		close(stopping)
		reporting.Wait()
	}
}

// count returns how much a scan of a root would find, up to about most entries.
func (t *session) count(r root, g guard, most int64) (entries, bytes int64) {
	s := t.newScanner(guards{g})
	defer s.fail(nil)
	s.counting, s.maxCount = true, most
	_, _ = s.scanRoot(r, entry{}, entry{}) // the scan itself will fail too
	return s.entries.Load(), s.bytes.Load()
}

// scan records the roots as they are now. With compared set, their trees are
// those that the result will be compared with.
func (t *session) scan(s *scanner, roots []root, compared bool) (state, error) {
	defer s.fail(nil)
	found := state{roots: slices.Clone(roots)}
	for i := range roots {
		r := &found.roots[i]
		before, _ := t.objects.top(t.lastSeen(r.Path)) // then its files are read again
		var goal entry
		if compared {
			goal, _ = t.objects.top(r) // the comparison reports this
		}
		// A root may hold another, which is then recorded only as itself.
		s.others = slices.DeleteFunc(slices.Clone(roots), func(other root) bool { return other.Path == r.Path })
		e, err := s.scanRoot(*r, before, goal)
		if err != nil {
			return found, err
		}
		if r.Tree, err = t.objects.add(listing{e}.encode()); err != nil {
			return found, err
		}
	}
	t.Scanned = found.roots
	found.leftOut, found.lacking = s.omitted.list(), s.lacking.Load()
	return found, nil
}

func (t *session) lastSeen(path storedPath) *root {
	found := findRoot(t.Scanned, path)
	for i := len(t.Records) - 1; i >= 0 && found == nil; i-- {
		found = findRoot(t.Records[i].Roots, path)
	}
	return found
}

// commit makes a state the latest checkpoint. If that has the same files, it is
// only brought up to date.
func (t *session) commit(found state, c Checkpoint) (*record, error) {
	t.LeftOut = found.leftOut
	now, latest := time.Now(), t.latest()
	if latest != nil {
		changes, changed, err := t.summarize(latest.Roots, found.roots)
		if err != nil && t.ctx.Err() != nil {
			return nil, err
		}
		sameRoots := !slices.ContainsFunc(found.roots, func(r root) bool { return findRoot(latest.Roots, r.Path) == nil })
		if c.Changes = changes; err == nil && !changed && sameRoots && (c.Kind != Start || len(found.roots) == len(latest.Roots)) {
			latest.refresh(found.roots, c.Kind, now)
			return latest, nil
		}
	}
	t.LastID++
	c.ID, c.Time, c.Outside = strconv.Itoa(t.LastID), now, c.Outside && latest != nil
	rec := &record{Checkpoint: c, Roots: slices.Clone(found.roots), Seen: now}
	t.Records = append(t.Records, rec)
	return rec, t.limitCount()
}

func (rec *record) refresh(roots []root, kind Kind, now time.Time) {
	if rec.Seen = now; rec.Kind == Step && kind == End {
		rec.Kind = End
	}
	for _, r := range roots {
		own := findRoot(rec.Roots, r.Path)
		own.Tree = r.Tree
		for _, h := range r.Guards {
			if !slices.Contains(own.Guards, h) {
				own.Guards = append(slices.Clone(own.Guards[:min(len(own.Guards), maxGuards-1)]), h)
			}
		}
	}
}

// name returns a path as people are shown it.
func (s *Store) name(path string) string {
	if path == s.workspace {
		return "."
	}
	return strings.TrimPrefix(path, s.workspace+"/")
}

// Explain words a failure to take a checkpoint, with what to do about it.
func Explain(err error) (message, hint string) {
	switch {
	case errors.Is(err, ErrNoRoom):
		return "a checkpoint lacks some files, as " + err.Error(), "usher checkpoints names them; free some space, or raise checkpoints.maxSize"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return "no checkpoint could be taken, as the disk is full", "what happens now cannot be undone step by step; free some space (see usher clean)"
	}
	return fmt.Sprintf("no checkpoint could be taken: %v", err), "what happens now cannot be undone step by step"
}
