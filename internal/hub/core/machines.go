package core

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

// OfflineAfter is how long a machine counts as online after a heartbeat.
const OfflineAfter = 90 * time.Second

const (
	maxMachines    = 20 // that one person owns
	maxHarnesses   = 32
	reportsInReply = 100
)

// Online reports whether a machine's daemon has been heard from lately, and has not left since.
func Online(m store.Machine) bool { return !m.Gone && m.LastSeen.Add(OfflineAfter) > store.Now() }

// A Machine is a machine with the first of its reports.
type Machine struct {
	store.Machine
	Reports []commonly.SeatState
}

func checkHost(h *commonly.Host) error {
	if h == nil {
		return nil
	}
	return cmp.Or(optionalLine("host.platform", h.Platform, maxName), optionalLine("host.arch", h.Arch, maxName), optionalLine("host.cliVersion", h.CLIVersion, 120))
}

// RegisterMachine returns a new machine, and its daemon's token.
func (h *Hub) RegisterMachine(ctx context.Context, c Caller, r commonly.MachineRequest) (m store.Machine, secret string, err error) {
	if err := cmp.Or(line("name", r.Name, 120), checkHost(r.Host)); err != nil {
		return m, "", err
	}
	m = store.Machine{ID: store.NewID(), UUID: uuid.NewString(), Name: strings.TrimSpace(r.Name), OwnerID: c.User.ID, LoginID: c.Token.Login(), Host: r.Host, Created: store.Now()}
	err = h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		if len(tx.Machines(c.User.ID)) >= maxMachines {
			return overLimit(maxMachines, "machines for one person")
		}
		tx.AddMachine(m)
		secret, _ = mint(tx, store.Token{Kind: store.DaemonToken, Subject: m.ID}, 0)
		return nil
	})
	return m, secret, err
}

// Machines returns a person's machines, or a daemon's own.
func (h *Hub) Machines(ctx context.Context, c Caller) ([]Machine, error) {
	return read(ctx, h, func(tx *store.Tx) (list []Machine, err error) {
		machines := []store.Machine{c.Machine}
		if c.Machine.ID == "" {
			machines = tx.Machines(c.User.ID)
		}
		for _, m := range machines {
			list = append(list, Machine{m, tx.Reports(m.ID, reportsInReply)})
		}
		return list, nil
	})
}

// Heartbeat records that a daemon is alive, and what it says of its seats.
func (h *Hub) Heartbeat(ctx context.Context, c Caller, machineID string, beat commonly.Heartbeat) (Machine, error) {
	if len(machineID) != len(c.Machine.ID) || !spelled(machineID, "") {
		return Machine{}, Invalid("id", "must be the machine's id of 24 hex digits")
	}
	if machineID != c.Machine.ID {
		return Machine{}, forbidden("", "This token belongs to another machine")
	}
	if err := checkHost(beat.Host); err != nil {
		return Machine{}, err
	}
	m := c.Machine
	m.Host = cmp.Or(beat.Host, m.Host)
	if beat.Inventory != nil {
		m.Inventory = slices.DeleteFunc(beat.Inventory, func(h commonly.Harness) bool { return line("", h.Harness, maxName) != nil })
		m.Inventory = m.Inventory[:min(len(m.Inventory), maxHarnesses)]
	}
	return leaseAs(ctx, h, c, func(tx *store.Tx) (Machine, error) {
		m.LastSeen = tx.Now
		tx.UpdateMachine(m)
		if beat.Stopping {
			tx.MarkGone(m.ID, "")
		}
		if beat.Agents != nil && !beat.Partial {
			tx.ClearReports(m.ID)
		}
		var kept []commonly.SeatState
		for _, s := range beat.Agents {
			s.Identity = Identify(s.AgentName, s.InstanceID)
			if checkIdentity(s.Identity) != nil || s.State != commonly.StateRunning && s.State != commonly.StateStopped && s.State != commonly.StateCrashed {
				continue
			}
			tidyState(&s)
			tx.PutReport(m.ID, s)
			kept = append(kept, s)
		}
		if len(kept) > 0 && tx.CountReports(m.ID) > maxAgents {
			return Machine{}, overLimit(maxAgents, "seats on one machine")
		}
		return Machine{m, kept[:min(len(kept), reportsInReply)]}, nil
	})
}

// RemoveMachine revokes every token that a machine holds: its daemon's, its
// seats' and the login that registered it, unless that login is the one asking.
func (h *Hub) RemoveMachine(ctx context.Context, c Caller, id string) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		m := tx.Machine(id)
		if m == nil {
			return notFound("Machine")
		}
		if m.OwnerID != c.User.ID && !c.User.Admin {
			return forbidden("", "Only the machine's owner or an admin can remove it")
		}
		removeMachine(tx, m.ID)
		if m.LoginID != c.Token.Login() {
			endLogin(tx, m.OwnerID, m.LoginID)
		}
		return nil
	})
}

func removeMachine(tx *store.Tx, id string) {
	for _, a := range tx.AgentsOn(id) {
		unplace(tx, &a)
	}
	tx.DeleteTokens(store.DaemonToken, id)
	tx.DeleteMachine(id)
}
