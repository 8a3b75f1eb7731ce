package api

import (
	"net/http"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

type machine struct {
	commonly.Machine
	CreatedAt  store.Time           `json:"createdAt"`
	LastSeenAt store.Time           `json:"lastSeenAt"`
	Status     string               `json:"status"`
	Host       *commonly.Host       `json:"host"`
	Seats      []commonly.SeatState `json:"agentStates"`
	Inventory  []commonly.Harness   `json:"runtimeInventory"`
}

func machineOf(m core.Machine) machine {
	status := "offline"
	if core.Online(m.Machine) {
		status = "online"
	}
	return machine{commonly.Machine{ID: m.ID, MachineID: m.UUID, Name: m.Name}, m.Created, m.LastSeen, status, m.Host, orEmpty(m.Reports), orEmpty(m.Inventory)}
}

type machineReply struct {
	Machine     machine `json:"machine"`
	DaemonToken string  `json:"daemonToken,omitempty"`
}

func registerMachine(r *request, body commonly.MachineRequest) (any, error) {
	m, token, err := r.hub.RegisterMachine(r.Context(), r.caller, body)
	r.status = http.StatusCreated
	return machineReply{machineOf(core.Machine{Machine: m}), token}, err
}

func listMachines(r *request) (any, error) {
	machines, err := r.hub.Machines(r.Context(), r.caller)
	return struct {
		Machines     []machine `json:"machines"`
		OfflineAfter int64     `json:"offlineAfterMs"`
	}{list(machines, machineOf), core.OfflineAfter.Milliseconds()}, err
}

func ownMachine(r *request) (any, error) {
	machines, err := r.hub.Machines(r.Context(), r.caller)
	if err != nil {
		return nil, err
	}
	return machineReply{Machine: machineOf(machines[0])}, nil
}

func heartbeat(r *request, body commonly.Heartbeat) (any, error) {
	m, err := r.hub.Heartbeat(r.Context(), r.caller, r.PathValue("id"), body)
	return machineReply{Machine: machineOf(m)}, err
}

func removeMachine(r *request) (any, error) {
	return success{true}, r.hub.RemoveMachine(r.Context(), r.caller, r.PathValue("id"))
}
