package api

import (
	"net/http"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

// A binding is the request of each route that places an agent.
type binding struct {
	commonly.TokenRequest
	MachineID string `json:"machineId"`
	From      string `json:"fromMachineId"`
}

func (b binding) identity() commonly.Identity { return core.Identify(b.AgentName, b.InstanceID) }

type requested struct {
	commonly.Identity
	Requested   bool       `json:"requested"`
	MachineID   *string    `json:"machineId"`
	RequestedAt store.Time `json:"requestedAt,omitempty"`
}

func (b binding) requested(machine string) requested {
	if machine == "" {
		return requested{Identity: b.identity()}
	}
	return requested{Identity: b.identity(), Requested: true, MachineID: &machine}
}

func requestBinding(r *request, b binding) (any, error) {
	machine, err := r.hub.Request(r.Context(), r.caller, b.identity(), b.MachineID)
	return b.requested(machine), err
}

func moveBinding(r *request, b binding) (any, error) {
	machine, err := r.hub.Move(r.Context(), r.caller, b.identity(), b.From, b.MachineID)
	return b.requested(machine), err
}

func reconnect(r *request, b binding) (any, error) {
	machine, at, err := r.hub.Reconnect(r.Context(), r.caller, b.identity())
	reply := b.requested(machine)
	reply.RequestedAt = at
	return reply, err
}

func releaseBinding(r *request, b binding) (any, error) {
	return struct {
		commonly.Identity
		Released bool `json:"released"`
	}{b.identity(), true}, r.hub.Release(r.Context(), r.caller, b.identity())
}

func assigned(r *request) (any, error) {
	wait, err := r.wait()
	if err != nil {
		return nil, err
	}
	return r.hub.Assigned(r.Context(), r.caller, r.URL.Query().Get("revision"), wait)
}

func adopt(r *request, b binding) (any, error) {
	already, err := r.hub.Adopt(r.Context(), r.caller, b.identity())
	return struct {
		commonly.Identity
		Adopted   bool   `json:"adopted"`
		MachineID string `json:"machineId"`
		Already   bool   `json:"alreadyBound,omitempty"`
	}{b.identity(), true, r.caller.Machine.UUID, already}, err
}

func seatToken(r *request, b binding) (any, error) {
	m, err := r.hub.SeatToken(r.Context(), r.caller, b.identity(), b.Rotate)
	r.status = http.StatusCreated
	return struct {
		commonly.Identity
		Token   string `json:"token"`
		Rotated bool   `json:"rotated"`
	}{b.identity(), m.Secret, m.Rotated}, err
}
