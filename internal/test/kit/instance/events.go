package instance

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"

	"github.com/usher/usher/internal/protocol/commonly"
)

type event struct {
	id, podID, kind string
	payload         object
	attempts        int
	delivered       bool
	acks            []commonly.Result
}

func (e *event) delivery() string { return e.id + "-" + strconv.Itoa(e.attempts) }

// Mention has a person mention an agent, and returns the event's id.
func (in *Instance) Mention(podID, name, text string) string {
	content := "@" + name + " " + text
	payload, _ := json.Marshal(object{ // strings always encode
		"messageId": in.Say(podID, "owner", false, content), "content": "[Context from the server]\n\n" + content,
		"username": "owner", "mentions": []string{name}, "source": "chat", "thread": nil,
	})
	return in.Send(podID, name, commonly.EventMention, string(payload))
}

// Send queues an event whose payload is a JSON object, and returns its id.
func (in *Instance) Send(podID, name, kind, payload string) string {
	defer in.lock()()
	e := &event{id: in.newID(), podID: podID, kind: kind}
	if err := json.Unmarshal([]byte(payload), &e.payload); err != nil {
		panic("instance: the payload is not a JSON object: " + err.Error())
	}
	a := in.agent(name)
	a.events = append(a.events, e)
	a.arrived.wake()
	return e.id
}

// Redeliver queues an event again, as the server's sweep does.
func (in *Instance) Redeliver(name, eventID string) {
	defer in.lock()()
	a := in.agent(name)
	a.event(eventID).delivered = false
	a.arrived.wake()
}

// Acks returns the result of each acknowledgement of an event.
func (in *Instance) Acks(name, eventID string) []commonly.Result {
	defer in.lock()()
	return slices.Clone(in.agent(name).event(eventID).acks)
}

func (a *agent) event(id string) *event {
	if i := slices.IndexFunc(a.events, func(e *event) bool { return e.id == id }); i >= 0 {
		return a.events[i]
	}
	return nil
}

func (in *Instance) poll(r *http.Request, a *agent) (int, any) {
	if in.era == Hub && r.URL.Query().Has("idle") {
		for _, e := range a.events {
			e.delivered = e.delivered && len(e.acks) > 0
		}
	}
	if in.era != Old && !slices.ContainsFunc(a.events, func(e *event) bool { return !e.delivered }) {
		in.hold(r, &a.arrived)
		if in.tokens[bearer(r)] == nil || r.Context().Err() != nil {
			return invalidToken()
		}
	}
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit")) // none is no limit
	page := []object{}
	for _, e := range a.events {
		if e.delivered || limit > 0 && len(page) == limit {
			continue
		}
		e.delivered = true
		e.attempts++
		if in.era != Old {
			e.payload["deliveryId"] = e.delivery()
		}
		page = append(page, object{
			"_id": e.id, "agentName": a.name, "instanceId": a.instance, "podId": e.podID, "type": e.kind,
			"payload": e.payload, "status": "delivered", "attempts": e.attempts, "createdAt": "2026-01-02T03:04:05.678Z",
		})
	}
	return http.StatusOK, object{"events": page}
}

func (in *Instance) ack(r *http.Request, a *agent) (int, any) {
	e, ack := a.event(r.PathValue("id")), body[commonly.Ack](r)
	switch {
	case e == nil:
		return http.StatusBadRequest, object{"code": "invalid_event_id"}
	case in.era != Old && ack.DeliveryID == "":
		return http.StatusBadRequest, object{"code": "delivery_id_required"}
	case in.era != Old && ack.DeliveryID != e.delivery():
		return http.StatusConflict, object{"code": "stale_delivery"}
	}
	e.acks, e.delivered = append(e.acks, ack.Result), true
	return http.StatusOK, object{"success": true}
}

func (in *Instance) release(r *http.Request, a *agent) (int, any) {
	released := []string{}
	for _, held := range body[commonly.Deliveries](r).Events {
		if e := a.event(held.EventID); e != nil && e.delivery() == held.DeliveryID && len(e.acks) == 0 {
			e.delivered = false
			released = append(released, e.id)
			a.arrived.wake()
		}
	}
	return http.StatusOK, object{"released": released, "atCeiling": []string{}}
}
