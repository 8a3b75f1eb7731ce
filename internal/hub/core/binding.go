package core

import (
	"context"
	"net/http"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

func namedAgent(tx *store.Tx, id commonly.Identity) (store.Agent, error) {
	if id.AgentName == "" {
		return store.Agent{}, Invalid("agentName", "is required")
	}
	a, ok := found(tx.AgentNamed(id))
	if !ok {
		return a, notFound("Agent")
	}
	return a, nil
}

func managedAgent(tx *store.Tx, c Caller, id commonly.Identity) (store.Agent, error) {
	a, err := namedAgent(tx, id)
	if err == nil && !c.Manages(a) {
		return store.Agent{}, notInstaller("another_installer")
	}
	return a, err
}

// boundTo returns the UUID of the machine that has adopted an agent, if any.
func boundTo(tx *store.Tx, a store.Agent) string {
	if m := tx.Machine(a.MachineID); m != nil && a.Bound {
		return m.UUID
	}
	return ""
}

func boundElsewhere(tx *store.Tx, a store.Agent, message string) *Refusal {
	return &Refusal{Status: http.StatusConflict, Message: message, BoundTo: boundTo(tx, a)}
}

// place asks a machine to run an agent. Only a machine's owner can put a seat
// on it, admin or not.
func place(tx *store.Tx, c Caller, a *store.Agent, machine string) (store.Machine, error) {
	m, ok := found(tx.Machine(machine))
	switch {
	case !ok || m.OwnerID != c.User.ID:
		return m, notFound("Machine").as("target_missing").at("machineId")
	case a.MachineID == m.ID:
		return m, nil
	}
	unplace(tx, a)
	a.MachineID = m.ID
	tx.PutAgent(*a)
	return m, nil
}

// unplace takes an agent off its machine. That machine's token dies in the
// same transaction, which is what keeps a seat from running on two.
func unplace(tx *store.Tx, a *store.Agent) {
	if a.Bound {
		endAgentToken(tx, a.ID)
		a.Reconnect = max(tx.Now, a.Reconnect+1) // should it come back, its record holds the dead token
	}
	a.MachineID, a.Bound = "", false
	tx.PutAgent(*a)
}

// Request asks a machine to run an agent that no other has adopted, and
// returns the machine's UUID. An empty machine withdraws the request.
func (h *Hub) Request(ctx context.Context, c Caller, id commonly.Identity, machine string) (string, error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (string, error) {
		a, err := managedAgent(tx, c, id)
		switch {
		case err != nil:
			return "", err
		case a.Bound && machine != a.MachineID && machine != boundTo(tx, a):
			return "", boundElsewhere(tx, a, "The agent is bound to a machine; move or release it")
		case machine == "":
			unplace(tx, &a)
			return "", nil
		}
		m, err := place(tx, c, &a, machine)
		return m.UUID, err
	})
}

// Move hands an agent to another machine, if it is still bound to from.
func (h *Hub) Move(ctx context.Context, c Caller, id commonly.Identity, from, to string) (string, error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (string, error) {
		a, err := managedAgent(tx, c, id)
		if err != nil {
			return "", err
		}
		if from != boundTo(tx, a) {
			return "", boundElsewhere(tx, a, "The agent is no longer where you saw it; look again").as("binding_changed").at("fromMachineId")
		}
		m, err := place(tx, c, &a, to)
		return m.UUID, err
	})
}

// Release takes an agent off its machine.
func (h *Hub) Release(ctx context.Context, c Caller, id commonly.Identity) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		a, err := managedAgent(tx, c, id)
		if err == nil {
			unplace(tx, &a)
		}
		return err
	})
}

// Reconnect ends an agent's token, and tells its daemon to take a new one and
// restart the seat.
func (h *Hub) Reconnect(ctx context.Context, c Caller, id commonly.Identity) (machine string, at store.Time, err error) {
	err = h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		a, err := managedAgent(tx, c, id)
		if err != nil {
			return err
		}
		if !a.Bound {
			return conflict("not_bound", "No machine has adopted this agent")
		}
		endAgentToken(tx, a.ID)
		a.Reconnect = max(tx.Now, a.Reconnect+1)
		tx.PutAgent(a)
		machine, at = boundTo(tx, a), a.Reconnect
		return nil
	})
	return machine, at, err
}

// placedHere returns an agent that was asked to run on the calling machine.
func placedHere(tx *store.Tx, c Caller, id commonly.Identity) (store.Agent, error) {
	a, err := namedAgent(tx, id)
	switch {
	case err != nil || a.MachineID == c.Machine.ID:
		return a, err
	case a.OwnerID != c.Machine.OwnerID:
		return a, forbidden("another_installer", "The agent belongs to another person")
	default:
		return a, boundElsewhere(tx, a, "The agent is not assigned to this machine")
	}
}

// Adopt binds a requested agent to the calling machine.
func (h *Hub) Adopt(ctx context.Context, c Caller, id commonly.Identity) (already bool, err error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (bool, error) {
		a, err := placedHere(tx, c, id)
		if err != nil || a.Bound {
			return a.Bound, err
		}
		tx.BindAgent(a.ID)
		return false, nil
	})
}

// SeatToken mints the token of an agent that the calling machine has adopted.
func (h *Hub) SeatToken(ctx context.Context, c Caller, id commonly.Identity, rotate bool) (Minted, error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (Minted, error) {
		a, err := placedHere(tx, c, id)
		if err != nil {
			return Minted{}, err
		}
		if !a.Bound {
			return Minted{}, boundElsewhere(tx, a, "Adopt the agent first")
		}
		m := mintAgentToken(tx, store.Token{Subject: a.ID, Label: "Daemon on " + c.Machine.Name}, rotate)
		if m.Secret == "" {
			return m, conflict("token_exists", "The agent has a token; set rotate to replace it")
		}
		return m, nil
	})
}
