package api

import (
	"net/http"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

func poll(r *request) (any, error) {
	limit, err := r.number("limit", 20, 1, 50)
	if err != nil {
		return nil, err
	}
	wait, err := r.wait()
	if err != nil {
		return nil, err
	}
	if r.Method == http.MethodHead { // it would take events and not show them
		return nil, &core.Refusal{Status: http.StatusMethodNotAllowed}
	}
	events, open, err := r.hub.Poll(r.Context(), r.caller, core.Poll{Limit: limit, Wait: wait, Idle: r.URL.Query().Get("idle") == "1"})
	a := r.caller.Agent
	return struct {
		Events []commonly.Event `json:"events"`
		Open   int              `json:"inboxCount"`
	}{list(events, func(e store.Event) commonly.Event {
		e.Payload.DeliveryID = e.DeliveryID
		return commonly.Event{
			ID: e.ID, AgentName: a.AgentName, InstanceID: a.InstanceID, PodID: e.PodID, Type: e.Type, Status: "delivered",
			Attempts: e.Attempts, CreatedAt: e.Created.UTC(), DeliveredAt: store.Now().UTC(), Payload: e.Payload,
		}
	}), open}, err
}

func ack(r *request, body commonly.Ack) (any, error) {
	return success{true}, r.hub.Ack(r.Context(), r.caller, r.PathValue("id"), body)
}

func renew(r *request, body commonly.Deliveries) (any, error) {
	ids, err := r.hub.Renew(r.Context(), r.caller, body.Events)
	return struct {
		Renewed []string `json:"renewed"`
	}{ids}, err
}

func giveBack(r *request, body commonly.Deliveries) (any, error) {
	ids, err := r.hub.GiveBack(r.Context(), r.caller, body.Events)
	return struct {
		Released  []string  `json:"released"`
		AtCeiling [0]string `json:"atCeiling"` // a release costs no attempt here
	}{Released: ids}, err
}

func claim(r *request, body commonly.ClaimRequest) (any, error) {
	id, err := r.message()
	if err != nil {
		return nil, err
	}
	return r.hub.Claim(r.Context(), r.caller, id, body)
}

func releaseClaim(r *request) (any, error) {
	id, err := r.message()
	if err != nil {
		return nil, err
	}
	podID, err := r.hub.ReleaseClaim(r.Context(), r.caller, id)
	return struct {
		Released bool   `json:"released"`
		PodID    string `json:"podId,omitempty"`
	}{podID != "", podID}, err
}
