package seat

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/checkpoint"
	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/rawjson"
)

// work is what usher saw of one try at a turn.
type work struct {
	spawn   *spawn
	sandbox *sandbox.Sandbox // closed by the time that it is summed up
	commonly.Changes
}

// observe follows a turn's sandbox until done is called, while that is still open.
func (t *turn) observe(ctx context.Context, w *work, sp *spawn, sb *sandbox.Sandbox) (done func()) {
	w.spawn, w.sandbox = sp, sb
	began := time.Now()
	var pushed pushes
	cancel := sb.Subscribe(func(e sandbox.Event) {
		pushed.note(e)
		if !sp.turn.Public { // then only the agent's own program could have asked
			t.noteRequest(e)
		}
	})
	if !sp.Environment.HasRepository() {
		return cancel
	}
	if !survey.Exists(sp.Paths.Repository) {
		t.progress.tell(commonly.Problem{
			Cause: sentence("The seat's repository is missing from " + sp.Paths.Repository),
			Next:  "The seat goes on in the clone that it has. Its operator can put the repository back, or correct repository.path in its environment.",
		})
	}
	if t.progress.tips == "" {
		t.progress.tips = gitInside(ctx, sb, "", "rev-parse", "--not", "HEAD", "--branches")
	}
	return func() {
		cancel()
		w.Pushed = t.tellPushes(&pushed, sp, sb.Refusals(began))
		w.Branch = printable.Line(gitInside(ctx, sb, "", "branch", "--show-current"))
		w.Commits = t.newCommits(ctx, sb)
	}
}

// newCommits leaves out what the seat only fetched.
func (t *turn) newCommits(ctx context.Context, sb *sandbox.Sandbox) (commits []commonly.Commit) {
	if t.progress.tips == "" {
		return nil
	}
	log := gitInside(ctx, sb, t.progress.tips, "log", "--stdin", "--reverse", "--no-show-signature", "--format=%h %s",
		"--fixed-strings", "--committer=<"+commitAddress(t.seat.Key)+">", "HEAD", "--branches", "--")
	for line := range strings.Lines(log) {
		id, subject, _ := strings.Cut(printable.LineOf(line, 200), " ")
		commits = append(commits, commonly.Commit{ID: id, Subject: subject})
	}
	return last(commits, commonly.MaxTurnItems)
}

// gitInside returns git's output, or "" if it fails. The seat has written to
// its clone, so git reads that only in the seat's jail.
func gitInside(ctx context.Context, sb *sandbox.Sandbox, stdin string, args ...string) string {
	result, err := sb.Run(ctx, sandbox.Command{Argv: append([]string{"git"}, args...), Stdin: strings.NewReader(stdin), Timeout: 30 * time.Second}, 1<<20)
	if err != nil || result.Code != 0 || result.Truncated {
		return ""
	}
	return string(result.Stdout)
}

// sumUp puts what a try did into the turn's report.
func (t *turn) sumUp(ctx context.Context, w *work) {
	t.collectRequests()
	if w.sandbox == nil {
		return
	}
	recorded, ok := w.sandbox.Recorded()
	undoable := false
	if ok {
		t.progress.first = cmp.Or(t.progress.first, recorded.First)
		err := w.readDiff(context.WithoutCancel(ctx), checkpoint.Query{From: t.progress.first, To: recorded.Last, Shareable: true, KeepHidden: true})
		if err == nil && w.spawn.Environment.HasRepository() {
			err = t.keepLatest(latestTurn{EventID: t.event.ID, Workspace: w.sandbox.Workspace(), Before: t.progress.first, After: recorded.Last})
			undoable = err == nil
		}
		if err != nil {
			t.progress.tell(commonly.Problem{Cause: sentence("The turn's changes cannot be shown: " + err.Error()), Next: "Its operator can look with `usher diff --seat " + t.seat.Key + "`."})
		}
	}
	t.progress.update(func(turn *commonly.Turn) {
		turn.Undoable = undoable
		if turn.Changes != nil { // of an earlier try
			w.Pushed = last(slices.Compact(slices.Sorted(slices.Values(append(w.Pushed, turn.Changes.Pushed...)))), commonly.MaxTurnItems)
		}
		turn.Changes = nil
		if len(w.Files)+len(w.Commits)+len(w.Pushed) > 0 {
			turn.Changes = &w.Changes
		}
	})
}

// readDiff fills in the files, with as many patches as a report can hold.
func (w *work) readDiff(ctx context.Context, q checkpoint.Query) error {
	if q.From == q.To {
		return nil
	}
	diff, err := w.sandbox.History().Diff(ctx, q)
	if err != nil {
		return err
	}
	room := commonly.MaxPatchBytes
	for _, f := range diff.Files {
		if strings.HasSuffix(f.Path, "/") { // git knows no empty directory
			continue
		} else if len(w.Files) == commonly.MaxChangedFiles {
			w.MoreFiles++
			continue
		}
		change := commonly.FileChange{Path: fmt.Sprintf("%.300s", f.Path), Status: string(f.Status), Added: f.Added, Removed: f.Removed, Omitted: f.Withheld}
		patch, err := diff.Hunks(f)
		switch size := len(rawjson.Encode(patch)); {
		case err != nil:
			return err
		case f.Binary:
			change.Omitted = "it is binary"
		case size > min(room, commonly.MaxPatchBytes/4):
			change.Omitted = "it is too large"
		default:
			change.Patch, room = patch, room-size
		}
		w.Files = append(w.Files, change)
	}
	return nil
}
