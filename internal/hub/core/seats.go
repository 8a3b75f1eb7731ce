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
	Owner   string              // a name
	Managed bool                // by the caller; others see no environment and only the seat's state
	Pods    []store.Pod         // those that the caller can read
	Machine *store.Machine      // nil if it has none
	Report  *commonly.SeatState // nil until that machine has reported
}

func seatOf(tx *store.Tx, c Caller, a store.Agent) Seat {
	owner, _ := found(tx.User(a.OwnerID))
	s := Seat{Agent: a, Owner: owner.Name, Managed: c.Manages(a)}
	s.Pods = slices.DeleteFunc(tx.PodsOf(a.ID), func(p store.Pod) bool { return !p.Public && tx.Member(p.ID, c.User.ID) == nil })
	if a.MachineID != "" {
		s.Machine, s.Report = tx.Machine(a.MachineID), tx.Report(a.MachineID, a.Identity)
	}
	if !s.Managed {
		s.Environment = ""
		if r := s.Report; r != nil {
			s.Report = &commonly.SeatState{Identity: r.Identity, State: r.State, Phase: r.Phase, Adapter: r.Adapter}
		}
	}
	return s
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

// NameUsed reports whether an agent's name has ever been taken.
func (h *Hub) NameUsed(ctx context.Context, name string) (bool, error) {
	return read(ctx, h, func(tx *store.Tx) (bool, error) { return tx.AgentName(name) != nil, nil })
}
