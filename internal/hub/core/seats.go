package core

import (
	"context"
	"slices"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

// A Seat is an agent with what its machine says of it, as one caller may see it.
type Seat struct {
	store.Agent
	Owner    string              // a name
	Managed  bool                // by the caller; others see no environment and only the seat's state
	Pods     []store.Pod         // those that the caller can read
	Machine  *store.Machine      // nil if it has none
	Report   *commonly.SeatState // nil until that machine, or a seat on none, has reported
	Reported store.Time          // when its sender was last heard from
	HasToken bool                // without one, nothing of it can run
	Removed  bool                // it is in no pod at all

	waiting []commonly.Request
}

func seatOf(tx *store.Tx, c Caller, a store.Agent) Seat {
	owner, _ := found(tx.User(a.OwnerID))
	pods := tx.PodsOf(a.ID)
	s := Seat{Agent: a, Owner: owner.Name, Managed: c.Manages(a), HasToken: len(tx.Tokens(store.AgentToken, a.ID)) > 0, Removed: len(pods) == 0}
	s.Pods = slices.DeleteFunc(pods, func(p store.Pod) bool { return !p.Public && tx.Member(p.ID, c.User.ID) == nil })
	if s.Machine = tx.Machine(a.MachineID); s.Machine != nil {
		s.Report, s.Reported = tx.Report(a.MachineID, a.Identity), s.Machine.LastSeen
	} else if s.HasToken {
		s.Report, s.Reported = tx.OwnReport(a.ID)
	}
	if s.Report != nil {
		s.waiting = s.Report.Requests
	}
	if !s.Managed {
		s.Environment, s.EnvironmentText, s.Report = "", "", publicPart(s.Report)
	}
	return s
}

// publicPart returns what everyone in a seat's pods may know of its report.
func publicPart(r *commonly.SeatState) *commonly.SeatState {
	if r == nil {
		return nil
	}
	public := &commonly.SeatState{Identity: r.Identity, State: r.State, Phase: r.Phase, Adapter: r.Adapter, Model: r.Model, Problem: r.Problem}
	if r.Enforced != nil {
		public.Enforced = &commonly.Confinement{Trust: r.Enforced.Trust}
	}
	return public
}

// Seats returns up to limit of the seats that the caller can see, after a handle.
func (h *Hub) Seats(ctx context.Context, c Caller, after string, limit int) ([]Seat, error) {
	return read(ctx, h, func(tx *store.Tx) (seats []Seat, err error) {
		for _, a := range tx.AgentsSeenBy(c.User, after, limit) {
			seats = append(seats, seatOf(tx, c, a))
		}
		return seats, nil
	})
}

// Seat returns a seat that the caller manages or can see in a pod.
func (h *Hub) Seat(ctx context.Context, c Caller, agentID string) (Seat, error) {
	return read(ctx, h, func(tx *store.Tx) (Seat, error) {
		if a := tx.Agent(agentID); a != nil {
			if s := seatOf(tx, c, *a); s.Managed || len(s.Pods) > 0 {
				return s, nil
			}
		}
		return Seat{}, notFound("Seat")
	})
}

// Declare replaces a seat's runtime and environment.
func (h *Hub) Declare(ctx context.Context, c Caller, id commonly.Identity, d Declaration) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		a, err := managedAgent(tx, c, id)
		if err != nil {
			return err
		}
		if d.Base != "" && d.Base != Revision(a) {
			return conflict("declaration_changed", "Someone else changed this seat while you had it open, so yours was not saved")
		}
		if err := d.apply(&a, new(store.Member)); err != nil {
			return err
		}
		tx.PutAgent(a)
		return nil
	})
}

// Retire takes a seat out of all its pods and off its machine. Its name stays
// with its owner, and its memory with its name.
func (h *Hub) Retire(ctx context.Context, c Caller, id commonly.Identity) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		a, err := managedAgent(tx, c, id)
		if err != nil {
			return err
		}
		for _, p := range tx.PodsOf(a.ID) {
			uninstall(tx, p.ID, a)
		}
		tx.DeleteTokens(store.AgentToken, a.ID)
		return nil
	})
}

// RevokeSeat ends the token of a seat that is run by hand.
func (h *Hub) RevokeSeat(ctx context.Context, c Caller, id commonly.Identity) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		a, err := managedAgent(tx, c, id)
		if err == nil {
			endAgentToken(tx, a.ID)
		}
		return err
	})
}

// NameUsed reports whether a name has ever been taken, by an agent or a person.
func (h *Hub) NameUsed(ctx context.Context, name string) (bool, error) {
	return read(ctx, h, func(tx *store.Tx) (bool, error) { return tx.AgentName(name) != nil || tx.Person(name) != nil, nil })
}
