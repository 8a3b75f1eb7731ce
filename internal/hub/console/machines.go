package console

import "github.com/usher/usher/internal/hub/core"

func machinesPage(r *request) (view, error) {
	machines, err := r.hub.Machines(r.Context(), r.caller)
	return view{Template: "machines", Title: "Machines", Here: "/machines", Data: struct {
		Machines []core.Machine
		URL      string
	}{machines, r.hub.URL(r.Request)}}, err
}

func removeMachine(r *request) (string, error) {
	return "/machines", r.hub.RemoveMachine(r.Context(), r.caller, r.PathValue("id"))
}
