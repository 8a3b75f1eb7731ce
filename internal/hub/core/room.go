package core

import (
	"context"
	"slices"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

// A Window picks a page of a pod's messages: the last Limit before BeforeID or,
// if AfterID is set, those up to the Ahead-th after it. Zero ids mean the latest.
type Window struct {
	Limit             int
	BeforeID, AfterID int64
	Ahead             int
}

// A Room is one snapshot of what a pod's page shows.
type Room struct {
	Pod      Pod
	Messages []Message
	Previous *store.Message // the one before the first; nil if there is none
	Latest   bool           // no message follows the last
	Turns    []Turn         // that ended among the messages, oldest first
	Awaited  []Awaited
}

// An Awaited is a seat from which a pod expects a message.
type Awaited struct {
	Seat
	Working bool  // it has started
	Turn    *Turn // nil unless the seat reports its turns
}

// Room returns a page of a pod. Its cost does not grow with the pod's history.
func (h *Hub) Room(ctx context.Context, c Caller, podID string, w Window) (Room, error) {
	const maxAwaited = 8
	return read(ctx, h, func(tx *store.Tx) (r Room, err error) {
		p, err := readablePod(tx, c, podID)
		if err != nil {
			return r, err
		}
		if w.AfterID != 0 {
			w.BeforeID = tx.MessageIDAfter(podID, w.AfterID, w.Ahead)
		}
		r.Pod, r.Latest = describe(tx, p), w.BeforeID == 0 || w.BeforeID > tx.LastMessageID(podID)
		list := tx.Messages(podID, store.Page{Limit: w.Limit + 1, BeforeID: w.BeforeID})
		if len(list) > w.Limit {
			r.Previous, list = &list[0], list[1:]
		}
		for _, m := range list {
			r.Messages = append(r.Messages, Message{Message: m})
		}
		annotate(tx, r.Messages)
		if len(list) > 0 {
			r.Turns = turnsOf(tx, c, tx.EndedTurns(podID, list[0].ID, list[len(list)-1].ID, 2*w.Limit))
			slices.Reverse(r.Turns)
		}
		for _, a := range tx.Awaited(podID, maxAwaited) {
			r.Awaited = append(r.Awaited, awaitedOf(tx, c, podID, a))
		}
		return r, nil
	})
}

func turnsOf(tx *store.Tx, c Caller, turns []store.Turn) (list []Turn) {
	seats := make(map[string]Seat)
	for _, t := range turns {
		if _, known := seats[t.AgentID]; !known {
			a, _ := found(tx.Agent(t.AgentID))
			seats[t.AgentID] = seatOf(tx, c, a)
		}
		list = append(list, turnOf(tx, c, t, seats[t.AgentID]))
	}
	return list
}

func awaitedOf(tx *store.Tx, c Caller, podID string, a store.Agent) Awaited {
	out := Awaited{Seat: seatOf(tx, c, a), Working: tx.Working(podID, a.ID)}
	// A turn whose lease has lapsed is not running, whatever was last said of it.
	if t := tx.OpenTurn(podID, a.ID); t != nil && (out.Working || t.Report.State == commonly.TurnRetrying) {
		out.Turn = new(turnOf(tx, c, *t, out.Seat))
	}
	return out
}
