package console

import "github.com/usher/usher/internal/hub/core"

func toolsPage(r *request) (view, error) {
	connections, err := r.hub.Connections(r.Context(), r.caller)
	return view{Template: "tools", Title: "Tools", Here: "/tools", Data: connections}, err
}

func addConnection(r *request) (string, error) {
	_, err := r.hub.AddConnection(r.Context(), r.caller, core.NewConnection{Name: r.field("name"), URL: r.field("url"), Token: r.field("token")})
	return "/tools", err
}

func removeConnection(r *request) (string, error) {
	return "/tools", r.hub.RemoveConnection(r.Context(), r.caller, r.PathValue("id"))
}
