package console

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usher/usher/internal/hub/broker"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
)

func toolsPage(r *request) (view, error) {
	connections, err := r.hub.Connections(r.Context(), r.caller)
	return view{Template: "tools", Title: "Tools", Here: "/tools", Data: struct {
		Connections []store.Connection
		Offer       *offer
	}{connections, r.offerOf(connections)}}, err
}

// An offer is what a server answers now when it is asked for its tools.
type offer struct {
	store.Connection
	Tools   []broker.Tool
	Failure *core.Refusal
}

// offerOf asks the server that the request names, if it names one.
func (r *request) offerOf(connections []store.Connection) *offer {
	key := r.FormValue("connectionId")
	i := slices.IndexFunc(connections, func(c store.Connection) bool { return c.ID == key || c.Name == key })
	if i < 0 {
		return nil
	}
	tools, err := broker.Tools(r.Context(), r.hub, r.log, r.caller, key)
	if err != nil {
		return &offer{Connection: connections[i], Failure: core.AsRefusal(err)}
	}
	return &offer{Connection: connections[i], Tools: tools}
}

// lend makes a grant only of tools that the server has, so that it gives what it shows.
func lend(r *request) (string, error) {
	hours, _ := strconv.ParseInt(r.field("hours"), 10, 16) // anything else has expired already
	grant := core.NewGrant{
		ConnectionID: r.field("connectionId"), Target: core.Target{Kind: "pod", ID: r.pod()}, WriteMode: core.GrantRead,
		Tools:     strings.Fields(strings.ReplaceAll(strings.Join(r.PostForm["tools"], " "), ",", " ")),
		ExpiresAt: time.Now().Add(time.Duration(hours) * time.Hour).Format(time.RFC3339),
	}
	if _, err := r.hub.Grants(r.Context(), r.caller, r.pod()); err != nil { // only a member has the hub call a server
		return "", err
	}
	offered, err := broker.Tools(r.Context(), r.hub, r.log, r.caller, grant.ConnectionID)
	if err != nil {
		return r.podSettings(), err
	}
	for _, name := range grant.Tools {
		switch i := slices.IndexFunc(offered, func(t broker.Tool) bool { return t.Name == name }); {
		case i < 0:
			return "", core.Invalid("tools", "must be from the server's list, which has no %.128q", name)
		case offered[i].ReadOnly:
		case r.field("writeMode") == core.GrantRead:
			return "", core.Invalid("tools", "must only read, and %s can write", name)
		default:
			grant.WriteMode = core.GrantWrite
		}
	}
	_, err = r.hub.Lend(r.Context(), r.caller, grant)
	return r.podSettings(), err
}

func revoke(r *request) (string, error) {
	_, err := r.hub.Revoke(r.Context(), r.caller, r.PathValue("id"))
	return r.podSettings(), err
}

func addConnection(r *request) (string, error) {
	_, err := r.hub.AddConnection(r.Context(), r.caller, core.NewConnection{Name: r.field("name"), URL: r.field("url"), Token: r.field("token")})
	return "/tools?" + url.Values{"connectionId": {r.field("name")}}.Encode(), err // which tries it
}

func removeConnection(r *request) (string, error) {
	return "/tools", r.hub.RemoveConnection(r.Context(), r.caller, r.PathValue("id"))
}
