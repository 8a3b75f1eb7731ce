package core

import (
	"context"
	"slices"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

// A Turn is a turn as one caller may see it.
type Turn struct {
	store.Turn
	Seat                          Seat
	Requests                      []Request // for whoever asked, and those who manage the seat
	CanStop, CanUndo, CanAskAgain bool
}

// A Request is one that came up in a turn.
type Request struct {
	commonly.Request
	Waits bool // the seat has not since reported without it
}

func turnOf(tx *store.Tx, c Caller, t store.Turn, s Seat) Turn {
	member, asked := tx.Member(t.PodID, c.User.ID) != nil, t.AskerID == c.User.ID
	seated := tx.Member(t.PodID, t.AgentID) != nil
	failed := t.Report.State == commonly.TurnFailed || t.Report.State == commonly.TurnStopped
	out := Turn{
		Turn: t, Seat: s,
		CanStop:     !ended(t.Report.State) && (member || s.Managed),
		CanUndo:     t.Undoable && seated && s.OwnerID == c.User.ID && (t.Undo == "" || t.Undo == store.UndoFailed),
		CanAskAgain: failed && asked && member && seated && t.MessageID != 0 && !t.AskedAgain,
	}
	out.Report.Requests = nil
	if asked || s.Managed {
		for _, r := range t.Report.Requests {
			listed := slices.ContainsFunc(s.waiting, func(w commonly.Request) bool { return w.ID == r.ID })
			out.Requests = append(out.Requests, Request{r, listed || s.Reported <= t.Updated})
		}
	}
	return out
}

// podTurn returns a turn in a pod that the caller can read.
func podTurn(tx *store.Tx, c Caller, podID, turnID string) (Turn, error) {
	if _, err := readablePod(tx, c, podID); err != nil {
		return Turn{}, err
	}
	t := tx.Turn(turnID)
	if t == nil || t.PodID != podID {
		return Turn{}, notFound("Turn").as("turn_not_found")
	}
	a, _ := found(tx.Agent(t.AgentID))
	return turnOf(tx, c, *t, seatOf(tx, c, a)), nil
}

// Turn returns a turn and its patches, which are nil if they are no longer kept.
func (h *Hub) Turn(ctx context.Context, c Caller, podID, turnID string) (t Turn, files []commonly.FileChange, err error) {
	err = h.store.Read(ctx, func(tx *store.Tx) (err error) {
		if t, err = podTurn(tx, c, podID, turnID); err == nil {
			files = tx.Diff(turnID)
		}
		return err
	})
	return t, files, err
}

func (h *Hub) changeTurn(ctx context.Context, c Caller, podID, turnID string, change func(*store.Tx, *Turn) error) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		t, err := podTurn(tx, c, podID, turnID)
		if err == nil {
			err = change(tx, &t)
		}
		if err == nil {
			tx.MarkTurn(t.Turn)
		}
		return err
	})
}

// StopTurn asks a seat to end a turn. Any member may, since any member can start one.
func (h *Hub) StopTurn(ctx context.Context, c Caller, podID, turnID string) error {
	err := h.changeTurn(ctx, c, podID, turnID, func(_ *store.Tx, t *Turn) error {
		switch {
		case t.StoppedBy != "":
		case ended(t.Report.State):
			return turnOver()
		case !t.CanStop:
			return forbidden("not_a_member", "Only a member of the pod can stop a turn")
		default:
			t.StoppedBy = c.User.Name
		}
		return nil
	})
	if err != nil && AsRefusal(err).Code == "turn_not_found" { // one that left nothing to show is not kept
		return turnOver()
	}
	return err
}

func turnOver() *Refusal { return conflict("turn_ended", "That turn had ended already") }

// UndoTurn asks a seat to undo its latest turn. The daemon has the last word.
func (h *Hub) UndoTurn(ctx context.Context, c Caller, podID, turnID string) error {
	return h.changeTurn(ctx, c, podID, turnID, func(tx *store.Tx, t *Turn) error {
		switch {
		case t.Seat.OwnerID != c.User.ID:
			return forbidden("installer_only", "Only the seat's owner, %s, can undo its turn", t.Seat.Owner)
		case t.Undo == store.UndoAsked || t.Undo == store.UndoDone:
			return nil
		case !t.CanUndo:
			return conflict("not_undoable", "Only a seat's latest turn can be undone, and only in a clone that usher made; ask the seat to revert the change")
		}
		t.Undo, t.UndoProblem = store.UndoAsked, ""
		tx.AddEvent(store.Event{ID: store.NewID(), AgentID: t.AgentID, PodID: podID, Type: commonly.EventUndo, Payload: commonly.Payload{TurnID: t.ID, UserID: c.User.ID, Username: c.User.Name}})
		return nil
	})
}

// AskAgain gives a seat the message of a failed or stopped turn once more.
func (h *Hub) AskAgain(ctx context.Context, c Caller, podID, turnID string) error {
	return h.changeTurn(ctx, c, podID, turnID, func(tx *store.Tx, t *Turn) error {
		switch {
		case t.AskerID != c.User.ID:
			return forbidden("not_the_asker", "Only the person who asked can ask again; mention the seat yourself")
		case t.AskedAgain:
			return nil
		case !t.CanAskAgain:
			return conflict("not_failed", "That turn cannot be run again; mention the seat anew")
		}
		if e := tx.Event(t.AgentID, t.ID); e != nil && e.Closed == 0 { // it would come again anyway, and be answered twice
			tx.ReleaseEvent(t.AgentID, commonly.Delivery{EventID: e.ID, DeliveryID: e.DeliveryID})
			return nil
		}
		if problem := undeliverable(tx, podID, t.AgentID); problem != nil {
			return conflict("not_delivered", "%s", problem.String())
		}
		p, _ := found(tx.Pod(podID))
		m, _ := found(tx.Message(t.MessageID))
		payload := payloadOf(p, m)
		payload.Mentions = []string{t.Seat.Handle}
		tx.AddEvent(store.Event{ID: store.NewID(), AgentID: t.AgentID, PodID: podID, Type: commonly.EventMention, Payload: payload})
		t.AskedAgain = true
		return nil
	})
}
