package core

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/printable"
)

const (
	maxAttempts   = 5
	maxDeliveries = 50 // in one renewal or release
)

// A Poll asks for an agent's events.
type Poll struct {
	Limit int
	Wait  time.Duration
	// Idle says that the runner holds no event. What it took and did not
	// finish was then lost with a process or a reply, and is due at once.
	Idle bool
}

// Poll leases the calling agent's next events, waiting for one if need be.
// It also returns the number that are open.
func (h *Hub) Poll(ctx context.Context, c Caller, p Poll) (events []store.Event, open int, err error) {
	err = h.Hold(ctx, c, p.Wait, []string{c.User.ID}, func() (bool, store.Time, error) {
		idle := p.Idle
		p.Idle = false // it was true when the request was sent, and only then
		var inbox store.Inbox
		err := h.store.Read(ctx, c.checked(func(tx *store.Tx) error {
			inbox = tx.Inbox(c.User.ID)
			return nil
		}))
		if open = inbox.Open; err != nil || open == 0 || !idle && inbox.Due > store.Now() {
			return false, inbox.Due, err
		}
		events, err = leaseAs(ctx, h, c, func(tx *store.Tx) ([]store.Event, error) {
			if idle {
				tx.EndLeases(c.User.ID)
			}
			for _, e := range tx.FailEvents(c.User.ID, maxAttempts) {
				settle(tx, e, &commonly.Problem{
					Cause: fmt.Sprintf("It was given the message %d times, and never finished.", maxAttempts),
					Next:  "Ask again. If that fails too, its owner finds the cause in the log on its machine.",
				})
			}
			return tx.TakeEvents(store.Take{AgentID: c.User.ID, Limit: p.Limit, Until: tx.Now.Add(h.config.Lease)}), nil
		})
		// With none, another poll had them locked, and may yet roll back.
		return len(events) > 0, store.Now().Add(100 * time.Millisecond), err
	})
	return events, open, err
}

// Ack ends an event. One without a delivery id, from an old runner, is taken
// to mean the current delivery.
func (h *Hub) Ack(ctx context.Context, c Caller, eventID string, ack commonly.Ack) error {
	if len(eventID) != len(c.User.ID) || !spelled(eventID, "") {
		return Invalid("id", "must be an event's id of 24 hex digits").as("invalid_event_id")
	}
	if err := optionalLine("result.outcome", ack.Result.Outcome, maxName); err != nil {
		return err
	}
	// The worst that a power cut does to it is one more delivery, which runners expect.
	return h.store.Lease(ctx, c.checked(func(tx *store.Tx) error {
		closed := tx.CloseEvent(c.User.ID, commonly.Delivery{EventID: eventID, DeliveryID: ack.DeliveryID}, cmp.Or(ack.Result.Outcome, "acknowledged"))
		switch e := tx.Event(c.User.ID, eventID); {
		case e == nil: // dropped with an installation
		case closed:
			settle(tx, *e, problemOf(ack.Result))
		case e.Closed == 0:
			return conflict("stale_delivery", "The event has been delivered again since").at("deliveryId")
		}
		return nil
	}))
}

func problemOf(r commonly.Result) *commonly.Problem {
	if r.Outcome != commonly.OutcomeError {
		return nil
	}
	return &commonly.Problem{Cause: "It reported an error: " + cmp.Or(printable.Line(r.Reason), "no cause given") + ".", Next: "Its owner finds more in the log on its machine."}
}

// Renew extends the leases that are still held, and returns their events' ids.
func (h *Hub) Renew(ctx context.Context, c Caller, held []commonly.Delivery) ([]string, error) {
	return h.eachLease(ctx, c, held, func(tx *store.Tx, d commonly.Delivery) bool {
		return tx.RenewEvent(c.User.ID, d, tx.Now.Add(h.config.Lease))
	})
}

// GiveBack ends them instead, so that the events are due at once.
func (h *Hub) GiveBack(ctx context.Context, c Caller, held []commonly.Delivery) ([]string, error) {
	return h.eachLease(ctx, c, held, func(tx *store.Tx, d commonly.Delivery) bool { return tx.ReleaseEvent(c.User.ID, d) })
}

func (h *Hub) eachLease(ctx context.Context, c Caller, held []commonly.Delivery, change func(*store.Tx, commonly.Delivery) bool) ([]string, error) {
	if len(held) == 0 || len(held) > maxDeliveries {
		return nil, Invalid("events", "must have 1 to %d entries", maxDeliveries)
	}
	return leaseAs(ctx, h, c, func(tx *store.Tx) ([]string, error) {
		ids := []string{}
		for _, d := range held {
			if change(tx, d) {
				ids = append(ids, d.EventID)
			}
		}
		return ids, nil
	})
}

// Claim takes or renews the calling agent's right to answer a message.
func (h *Hub) Claim(ctx context.Context, c Caller, messageID int64, r commonly.ClaimRequest) (commonly.Claim, error) {
	const usual, longest = 90, 600
	if r.PodID == "" {
		return commonly.Claim{}, Invalid("podId", "is required")
	}
	if r.LeaseSeconds < 0 {
		return commonly.Claim{}, Invalid("leaseSeconds", "must not be negative")
	}
	return leaseAs(ctx, h, c, func(tx *store.Tx) (commonly.Claim, error) {
		if _, err := memberPod(tx, c, r.PodID); err != nil {
			return commonly.Claim{}, err
		}
		if m := tx.Message(messageID); m == nil || m.PodID != r.PodID {
			return commonly.Claim{}, refuse(http.StatusNotFound, "message_not_found", "That pod has no such message")
		}
		holderID, expires := tx.Claim(messageID, c.User.ID, tx.Now.Add(time.Duration(min(cmp.Or(r.LeaseSeconds, usual), longest))*time.Second))
		holder := c.Agent
		if holderID != holder.ID {
			holder, _ = found(tx.Agent(holderID))
		}
		return commonly.Claim{Claimed: holderID == c.User.ID, ClaimedBy: holder.AgentName, InstanceID: holder.InstanceID, ExpiresAt: expires.UTC()}, nil
	})
}

// ReleaseClaim returns the message's pod, or "" if the agent did not hold it.
func (h *Hub) ReleaseClaim(ctx context.Context, c Caller, messageID int64) (podID string, err error) {
	return leaseAs(ctx, h, c, func(tx *store.Tx) (string, error) {
		if m := tx.Message(messageID); m != nil && tx.ReleaseClaim(messageID, c.User.ID) {
			return m.PodID, nil
		}
		return "", nil
	})
}
