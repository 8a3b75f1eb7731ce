package seat

import (
	"context"
	"errors"

	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/checkpoint"
	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/statefile"
)

// A latestTurn is the only one that a server's word can undo.
type latestTurn struct {
	Version   int    `json:"version"`
	EventID   string `json:"eventId"`
	Workspace string `json:"workspace"`
	// Before and After are checkpoints.
	Before string `json:"before"`
	After  string `json:"after"`
	Undone bool   `json:"undone,omitempty"`
}

func (r *runner) keepLatest(latest latestTurn) error {
	latest.Version = formatVersion
	return statefile.Write(r.site.file(turnsDir, r.seat.Key), latest)
}

// undo answers a server's request to undo a turn.
func (r *runner) undo(ctx context.Context, e commonly.Event) commonly.Result {
	problem := r.undoLatest(ctx, e.Payload.TurnID)
	if problem != nil {
		problem.Cause = r.site.shorten(problem.Cause)
	}
	r.log.Info("asked to undo a turn", "turn", printable.Line(e.Payload.TurnID), "by", printable.Line(e.Payload.Username), "undone", problem == nil)
	err := r.retry(ctx, deliveryTries, func() error {
		return r.client.ReportUndo(ctx, e.Payload.TurnID, commonly.UndoResult{Undone: problem == nil, Problem: problem})
	})
	if err != nil {
		r.log.Warn("could not report on the undo", "error", err)
	}
	return noAction("undo")
}

func (r *runner) undoLatest(ctx context.Context, eventID string) *commonly.Problem {
	byOperator := "Its operator can still do it, with `usher undo --seat " + r.seat.Key + "`."
	var latest latestTurn
	err := readVersioned(r.site.file(turnsDir, r.seat.Key), &latest, &latest.Version)
	e := r.seat.Environment
	switch {
	case err != nil:
	case !e.HasRepository() || latest.EventID == "" || latest.Workspace != paths.Find(r.site.ClonePath(r.seat.Key, e.Repository)).Path:
		return &commonly.Problem{Cause: "The turn was not in a clone that usher made, so nothing was undone.", Next: byOperator}
	case latest.EventID != eventID:
		return &commonly.Problem{Cause: "That is not the seat's latest turn, so nothing was undone.", Next: byOperator}
	case latest.Undone:
		return nil
	default:
		err = r.restore(ctx, latest)
	}
	if errors.Is(err, checkpoint.ErrChanged) {
		return &commonly.Problem{Cause: "The clone has changed since that turn, so nothing was undone.", Next: byOperator}
	} else if err != nil {
		return &commonly.Problem{Cause: sentence("The turn could not be undone: " + err.Error()), Next: byOperator}
	}
	return nil
}

func (r *runner) restore(ctx context.Context, latest latestTurn) error {
	history, err := sandbox.OpenHistory(sandbox.Options{Seat: r.seat.Key, Workspace: latest.Workspace, Environ: r.site.Env})
	if err != nil {
		return err
	}
	if _, err := history.UndoIf(ctx, checkpoint.Query{From: latest.Before, To: latest.After}, func(*checkpoint.Plan) error { return nil }); err != nil {
		return err
	}
	latest.Undone = true
	return r.keepLatest(latest)
}

// aboutUndo tells the agent, which remembers its last turn, that the work is gone.
func (t *turn) aboutUndo() []string {
	var latest latestTurn
	if readVersioned(t.site.file(turnsDir, t.seat.Key), &latest, &latest.Version) != nil || !latest.Undone {
		return nil
	}
	return []string{"Your owner undid your last turn: your clone is as it was before that, though what you pushed is still on the remote."}
}
