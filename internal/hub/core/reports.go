package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/printable"
)

// This file takes what a seat says of its turns. turns.go has what people do with them.

func ended(state commonly.TurnState) bool {
	return state != commonly.TurnRunning && state != commonly.TurnRetrying
}

// turnFor returns an event's turn, which is not yet stored if it is new.
func turnFor(tx *store.Tx, e store.Event) store.Turn {
	if t := tx.Turn(e.ID); t != nil {
		return *t
	}
	messageID, _ := strconv.ParseInt(string(e.Payload.MessageID), 10, 64) // not every event has one
	return store.Turn{ID: e.ID, AgentID: e.AgentID, PodID: e.PodID, MessageID: messageID, AskerID: e.Payload.UserID, Started: tx.Now}
}

// ReportTurn records how the calling agent's work on an event stands.
func (h *Hub) ReportTurn(ctx context.Context, c Caller, eventID string, report commonly.Turn) error {
	known := []commonly.TurnState{commonly.TurnRunning, commonly.TurnRetrying, commonly.TurnDone, commonly.TurnStopped, commonly.TurnFailed}
	if !slices.Contains(known, report.State) {
		return Invalid("state", "must be running, retrying, done, stopped or failed")
	}
	report, files := summarize(report)
	record := func(tx *store.Tx) error {
		e := tx.Event(c.User.ID, eventID)
		if e == nil || e.Type == commonly.EventUndo {
			return notFound("Event").as("event_not_found")
		}
		if _, err := memberPod(tx, c, e.PodID); err != nil {
			return err
		}
		if e.Closed != 0 { // a late repeat
			return nil
		}
		t := turnFor(tx, *e)
		if report.State == commonly.TurnRunning && t.Report.State != commonly.TurnRunning {
			t.Started = tx.Now
		}
		t.Report, t.Undoable = report, report.Undoable && files != nil && ended(report.State)
		tx.EndUndoable(t.AgentID, t.ID)
		if putTurn(tx, t) && files != nil {
			tx.PutDiff(t.ID, files)
		}
		return nil
	}
	if report.Changes == nil {
		return h.store.Lease(ctx, c.checked(record))
	}
	return h.changeAs(ctx, c, c.User.ID, record)
}

// putTurn places a turn that has ended after the pod's last message. It drops
// one of which there is nothing to show, and reports whether it kept it.
func putTurn(tx *store.Tx, t store.Turn) bool {
	r := t.Report
	if r.State == commonly.TurnDone && r.Changes == nil && len(r.Problems)+len(r.Requests) == 0 {
		tx.DeleteTurn(t)
		return false
	}
	if !ended(r.State) {
		t.AfterID = 0
	} else if t.AfterID == 0 {
		t.AfterID = tx.LastMessageID(t.PodID)
	}
	tx.PutTurn(t)
	return true
}

// first returns a copy of the first n items, each made fit to be shown.
func first[T any](items []T, n int, tidy func(*T)) []T {
	items = slices.Clone(items[:min(len(items), n)])
	for i := range items {
		tidy(&items[i])
	}
	return items
}

func oneLine(texts ...*string) {
	for _, text := range texts {
		*text = printable.Line(*text)
	}
}

// quoted is for a path or a command, in which spaces count.
func quoted(texts ...*string) {
	const longest = 1000
	for _, text := range texts {
		*text = printable.Quote(fmt.Sprintf("%.*s", longest, *text))
	}
}

func tidyProblem(p *commonly.Problem) { oneLine(&p.Cause, &p.Next) }

func tidyRequest(r *commonly.Request) {
	oneLine(&r.ID, &r.Kind, &r.Reason)
	quoted(&r.Target, &r.Approve)
}

// summarize bounds a report, and takes out its patches, which a room does not load.
func summarize(r commonly.Turn) (_ commonly.Turn, files []commonly.FileChange) {
	r.PodID, r.MessageID = "", "" // the event says these
	r.Problems, r.Requests = first(r.Problems, commonly.MaxTurnItems, tidyProblem), first(r.Requests, commonly.MaxTurnItems, tidyRequest)
	if r.Changes == nil {
		return r, nil
	}
	c := *r.Changes
	quoted(&c.Branch)
	c.Commits = first(c.Commits, commonly.MaxTurnItems, func(c *commonly.Commit) { oneLine(&c.ID, &c.Subject) })
	c.Pushed = first(c.Pushed, commonly.MaxTurnItems, func(branch *string) { quoted(branch) })
	files = append([]commonly.FileChange{}, first(c.Files, commonly.MaxChangedFiles, func(f *commonly.FileChange) {
		quoted(&f.Path)
		oneLine(&f.Status, &f.Omitted)
	})...)
	c.MoreFiles = max(c.MoreFiles, 0) + len(c.Files) - len(files)
	c.Files = first(files, len(files), func(f *commonly.FileChange) { f.Patch = "" })
	r.Changes = &c
	return r, files
}

// tidyState bounds what a page shows of a seat's report.
func tidyState(s *commonly.SeatState) {
	const maxItems = 100
	if s.Problem != nil {
		tidyProblem(s.Problem)
	}
	s.Requests, s.Warnings = first(s.Requests, maxItems, tidyRequest), first(s.Warnings, maxItems, func(w *string) { oneLine(w) })
}

// ReportSeat records the state of a calling agent that no daemon runs.
func (h *Hub) ReportSeat(ctx context.Context, c Caller, s commonly.SeatState) error {
	s.Identity = c.Agent.Identity
	tidyState(&s)
	return h.store.Lease(ctx, c.checked(func(tx *store.Tx) error {
		tx.PutOwnReport(c.User.ID, s)
		return nil
	}))
}

// WatchTurn waits for someone to stop the calling agent's turn.
func (h *Hub) WatchTurn(ctx context.Context, c Caller, eventID string, wait time.Duration) (control commonly.TurnControl, err error) {
	err = h.Hold(ctx, c, wait, []string{eventID, c.User.ID}, func() (bool, store.Time, error) {
		err := h.store.Read(ctx, c.checked(func(tx *store.Tx) error {
			if t := tx.Turn(eventID); t != nil && t.AgentID == c.User.ID {
				control = commonly.TurnControl{Stop: t.StoppedBy != "", By: t.StoppedBy}
			}
			return nil
		}))
		return control.Stop, 0, err
	})
	return control, err
}

// ReportUndo records what came of undoing one of the calling agent's turns.
func (h *Hub) ReportUndo(ctx context.Context, c Caller, turnID string, result commonly.UndoResult) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		t := tx.Turn(turnID)
		if t == nil || t.AgentID != c.User.ID {
			return notFound("Turn").as("turn_not_found")
		}
		if t.Undo == "" || t.Undo == store.UndoDone { // no one asked, or this is a repeat
			return nil
		}
		t.Undo, t.UndoProblem = store.UndoDone, ""
		if !result.Undone {
			problem, _ := found(result.Problem)
			t.Undo, t.UndoProblem = store.UndoFailed, cmp.Or(printable.Line(problem.String()), "The seat gave no cause.")
		}
		tx.MarkTurn(*t)
		return nil
	})
}

// settle ends the turn of an event that has been closed. Given a problem, the
// event failed, which the room shows unless the seat has said so in its own words.
func settle(tx *store.Tx, e store.Event, problem *commonly.Problem) {
	if e.Type == commonly.EventUndo {
		if t := tx.Turn(e.Payload.TurnID); t != nil && t.Undo == store.UndoAsked {
			t.Undo, t.UndoProblem = store.UndoFailed, "The seat did not say whether it undid the turn. Look at its workspace before you try again."
			tx.MarkTurn(*t)
		}
		return
	}
	t := turnFor(tx, e)
	switch reported := t.Report.State != ""; {
	case reported && ended(t.Report.State), !reported && problem == nil:
		return
	case problem == nil:
		t.Report.State, t.Report.Problems = commonly.TurnDone, nil
	default:
		t.Report.State, t.Report.Problems = commonly.TurnFailed, append(t.Report.Problems, *problem)
	}
	putTurn(tx, t)
}
