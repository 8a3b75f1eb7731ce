package store

import (
	"cmp"
	"slices"

	"github.com/usher/usher/internal/protocol/commonly"
)

// An Event waits for an agent until it is closed.
type Event struct {
	ID, AgentID, PodID, Type string
	Payload                  commonly.Payload
	FromBot                  bool
	Attempts                 int
	DeliveryID               string // of the current lease; empty if there is none
	Created, Closed          Time

	seq int64
}

const eventColumns = `seq, id, agent_id, pod_id, type, payload, from_bot, attempts, delivery_id, created_at, closed_at`

func (e *Event) fields() []any {
	return []any{&e.seq, &e.ID, &e.AgentID, &e.PodID, &e.Type, asJSON{&e.Payload}, &e.FromBot, &e.Attempts, &e.DeliveryID, &e.Created, &e.Closed}
}

// AddEvent queues an event and wakes its agent.
func (tx *Tx) AddEvent(e Event) {
	tx.exec(`INSERT INTO events (id, agent_id, pod_id, type, payload, from_bot, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		e.ID, e.AgentID, e.PodID, e.Type, asJSON{e.Payload}, e.FromBot, tx.Now)
	tx.Notify(e.AgentID)
}

// Event returns one of an agent's events, or nil.
func (tx *Tx) Event(agentID, id string) *Event {
	return one(tx, (*Event).fields, `SELECT `+eventColumns+` FROM events WHERE id = $1 AND agent_id = $2`, id, agentID)
}

// An Inbox sums up an agent's open events.
type Inbox struct {
	Open int
	Due  Time // from when the first can be taken
}

// Inbox returns an agent's.
func (tx *Tx) Inbox(agentID string) (in Inbox) {
	one(tx, func(*struct{}) []any { return []any{&in.Open, &in.Due} },
		`SELECT count(*), coalesce(min(due_at), 0) FROM events WHERE agent_id = $1 AND closed_at = 0`, agentID)
	return in
}

// A Take says which events to lease.
type Take struct {
	AgentID string
	Limit   int
	Until   Time // the end of the lease
}

// FailEvents closes and returns those of an agent's events that are due after that many deliveries.
func (tx *Tx) FailEvents(agentID string, attempts int) []Event {
	events := all(tx, (*Event).fields, `UPDATE events SET closed_at = $2, outcome = 'failed'
		WHERE agent_id = $1 AND closed_at = 0 AND due_at <= $2 AND attempts >= $3 RETURNING `+eventColumns, agentID, tx.Now, attempts)
	for _, e := range events {
		tx.Notify(e.PodID)
	}
	return events
}

// TakeEvents leases an agent's oldest events that are due. Two hubs never
// take the same one: each locks its rows and passes over those of the other.
func (tx *Tx) TakeEvents(t Take) []Event {
	events := all(tx, (*Event).fields, `WITH due AS MATERIALIZED (
			SELECT seq FROM events WHERE agent_id = $1 AND closed_at = 0 AND due_at <= $2 ORDER BY seq LIMIT $3`+tx.dialect.skipLocked+`)
		UPDATE events SET attempts = attempts + 1, delivery_id = $4, due_at = $5 WHERE seq IN (SELECT seq FROM due)
		RETURNING `+eventColumns, t.AgentID, tx.Now, t.Limit, NewID(), t.Until)
	slices.SortFunc(events, func(a, b Event) int { return cmp.Compare(a.seq, b.seq) })
	for _, e := range events {
		tx.Notify(e.PodID)
	}
	return events
}

// RenewEvent moves the end of a lease, and reports whether it was still held.
func (tx *Tx) RenewEvent(agentID string, d commonly.Delivery, until Time) bool {
	return d.DeliveryID != "" && tx.exec(`UPDATE events SET due_at = $4 WHERE id = $1 AND agent_id = $2 AND delivery_id = $3 AND closed_at = 0`,
		d.EventID, agentID, d.DeliveryID, until) > 0
}

// ReleaseEvent ends a lease that was handed back, which does not count as an
// attempt, and reports whether it was still held.
func (tx *Tx) ReleaseEvent(agentID string, d commonly.Delivery) bool {
	tx.Notify(agentID)
	return d.DeliveryID != "" && tx.exec(`UPDATE events SET due_at = 0, delivery_id = '', attempts = attempts - 1
		WHERE id = $1 AND agent_id = $2 AND delivery_id = $3 AND closed_at = 0`, d.EventID, agentID, d.DeliveryID) > 0
}

// EndLeases makes all of an agent's open events due.
func (tx *Tx) EndLeases(agentID string) {
	tx.exec(`UPDATE events SET due_at = 0, delivery_id = '' WHERE agent_id = $1 AND closed_at = 0 AND due_at > 0`, agentID)
}

// CloseEvent records an open event's outcome, and reports whether it did. A
// delivery that has an id cannot close an event that another now holds.
func (tx *Tx) CloseEvent(agentID string, d commonly.Delivery, outcome string) bool {
	podID := value[string](tx, `UPDATE events SET closed_at = $4, outcome = $5
		WHERE id = $1 AND agent_id = $2 AND closed_at = 0 AND ($3 = '' OR delivery_id IN ('', $3)) RETURNING pod_id`, d.EventID, agentID, d.DeliveryID, tx.Now, outcome)
	tx.Notify(podID)
	return podID != ""
}

// ClosedSince reports whether an agent has finished an event at or after a time.
func (tx *Tx) ClosedSince(agentID string, since Time) bool {
	return value[int](tx, `SELECT 1 FROM events WHERE agent_id = $1 AND closed_at >= $2 LIMIT 1`, agentID, since) == 1
}

// CountFromBots counts the events that agents caused for another in a pod.
func (tx *Tx) CountFromBots(agentID, podID string, since Time) int {
	return value[int](tx, `SELECT count(*) FROM events WHERE from_bot AND agent_id = $1 AND pod_id = $2 AND created_at > $3`, agentID, podID, since)
}
