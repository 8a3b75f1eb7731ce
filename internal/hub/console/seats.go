package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

const pageOfSeats = 50

type adapter struct{ Name, Title string }

func adapters() []adapter {
	return []adapter{{"claude", "Claude Code"}, {"codex", "Codex"}, {"pi", "pi"}, {"stub", "Stub"}}
}

func seatTopics(*request) []string { return []string{store.AnySeat} }

func seatsPage(r *request) (view, error) {
	after := r.URL.Query().Get("after")
	seats, err := r.hub.Seats(r.Context(), r.caller, after, pageOfSeats+1)
	data := struct {
		Cards      []card
		Next, Live string
	}{Live: liveURL("/seats", "after", after)}
	if len(seats) > pageOfSeats {
		seats = seats[:pageOfSeats]
		data.Next = seats[pageOfSeats-1].Handle
	}
	for _, s := range seats {
		data.Cards = append(data.Cards, cardOf(s))
	}
	// Those that need a person come first.
	slices.SortStableFunc(data.Cards, func(a, b card) int { return cmp.Compare(b.urgency(), a.urgency()) })
	return view{Template: "seats", Title: "Seats", Here: "/seats", Data: data}, err
}

// seatForm is what the forms that make and change a seat offer.
type seatForm struct {
	Adapters []adapter
	Machines []core.Machine

	Pod, Adapter string // chosen at first, for a new seat

	Card                               card
	Environment, Live                  string
	Saved, Shared, Restarted, Conflict bool
	Revision                           string // of the declaration that the form started from
}

func newSeatPage(r *request) (view, error) {
	machines, err := r.hub.Machines(r.Context(), r.caller)
	data := seatForm{Adapters: adapters(), Machines: machines, Pod: r.URL.Query().Get("pod")}
	for _, m := range machines {
		for _, h := range m.Inventory {
			if h.Installed {
				data.Adapter = cmp.Or(data.Adapter, h.Harness)
			}
		}
	}
	data.Adapter = cmp.Or(data.Adapter, data.Adapters[0].Name)
	return view{Template: "new-seat", Title: "Add a seat", Here: "/seats", Data: data}, err
}

func addSeat(r *request) (string, error) {
	install := core.Install{AgentName: strings.ToLower(r.field("agentName")), PodID: r.field("podId")}
	install.Config.Runtime = &commonly.Runtime{Adapter: r.field("adapter"), Model: r.field("model")}
	// Declaring nothing would leave a name that was used before with the shell that it had.
	install.Config.Environment = json.RawMessage(`{"sandbox": {"trust": "public"}}`)
	if r.field("access") == "shell" {
		install.Config.Environment = json.RawMessage(`{"sandbox": {"mode": "workspace"}}`)
	}
	in, err := r.hub.AddSeat(r.Context(), r.caller, install, r.field("machineId"))
	if len(in.OtherPods) > 0 {
		return "/seats/" + in.Agent.ID + "?shared", err
	}
	return "/pods/" + install.PodID, err
}

func seatPage(r *request) (view, error) {
	s, err := r.hub.Seat(r.Context(), r.caller, r.PathValue("id"))
	if err != nil {
		return view{}, err
	}
	query := r.URL.Query()
	data := seatForm{
		Adapters: adapters(), Card: cardOf(s), Environment: environmentText(s), Revision: core.Revision(s.Agent), Live: liveURL("/seats/"+s.ID, "", ""),
		Saved: query.Has("saved"), Shared: query.Has("shared"), Restarted: query.Has("restarted"),
		Conflict: r.refusal != nil && r.refusal.Code == "declaration_changed",
	}
	if r.failedForm == "declaration" && !data.Conflict { // only one who has seen the change may overwrite it
		data.Revision = r.field("revision")
	}
	data.Machines, err = r.hub.Machines(r.Context(), r.caller)
	return view{Template: "seat", Title: "@" + s.Handle, Here: "/seats", Data: data}, err
}

// environmentText returns the environment as it was typed, if it was.
func environmentText(s core.Seat) string {
	if s.EnvironmentText != "" || s.Environment == core.Cleared {
		return s.EnvironmentText
	}
	var indented bytes.Buffer
	_ = json.Indent(&indented, []byte(s.Environment), "", "  ") // fails only if there is none
	return indented.String()
}

// onSeat gives an action the seat in the request's path.
func onSeat(act func(*request, core.Seat) (string, error)) action {
	return func(r *request) (string, error) {
		s, err := r.hub.Seat(r.Context(), r.caller, r.PathValue("id"))
		if err != nil {
			return "", err
		}
		return act(r, s)
	}
}

func declare(r *request, s core.Seat) (string, error) {
	return "/seats/" + s.ID + "?saved", r.hub.Declare(r.Context(), r.caller, s.Identity, core.Declaration{
		Runtime:     &commonly.Runtime{Adapter: r.field("adapter"), Model: r.field("model"), Effort: r.field("effort")},
		Environment: json.RawMessage(r.text("environment")), Typed: true, Base: r.field("revision"),
	})
}

func moveSeat(r *request, s core.Seat) (next string, err error) {
	var from string
	if s.Bound && s.Machine != nil {
		from = s.Machine.UUID
	}
	if to := r.field("machineId"); to == "" {
		err = r.hub.Release(r.Context(), r.caller, s.Identity)
	} else if to != s.MachineID {
		_, err = r.hub.Move(r.Context(), r.caller, s.Identity, from, to)
	}
	return "/seats/" + s.ID, err
}

func restartSeat(r *request, s core.Seat) (string, error) {
	_, _, err := r.hub.Reconnect(r.Context(), r.caller, s.Identity)
	return "/seats/" + s.ID + "?restarted", err
}

func revokeSeat(r *request, s core.Seat) (string, error) {
	return "/seats/" + s.ID, r.hub.RevokeSeat(r.Context(), r.caller, s.Identity)
}

func removeSeat(r *request, s core.Seat) (string, error) {
	return "/seats", r.hub.Retire(r.Context(), r.caller, s.Identity)
}
