package api

import (
	"bytes"
	"io"
	"net/http"

	"github.com/usher/usher/internal/hub/broker"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/environment"
)

type connection struct {
	ID   string `json:"connectionId"`
	Name string `json:"name"`
	URL  string `json:"url,omitempty"`
}

func connectionOf(c store.Connection) connection { return connection{c.ID, c.Name, c.URL} }

func addConnection(r *request, body core.NewConnection) (any, error) {
	c, err := r.hub.AddConnection(r.Context(), r.caller, body)
	r.status = http.StatusCreated
	return connectionOf(c), err
}

func listConnections(r *request) (any, error) {
	all, err := r.hub.Connections(r.Context(), r.caller)
	return struct {
		Connections []connection `json:"connections"`
	}{list(all, connectionOf)}, err
}

func removeConnection(r *request) (any, error) {
	return success{true}, r.hub.RemoveConnection(r.Context(), r.caller, r.PathValue("id"))
}

type grant struct {
	ID           string        `json:"grantId"`
	ConnectionID string        `json:"connectionId"`
	Target       core.Target   `json:"target"`
	Tools        []string      `json:"tools"`
	WriteMode    string        `json:"writeMode"`
	Budget       *store.Budget `json:"budget"`
	Audience     []string      `json:"effectiveAudience"`
	ExpiresAt    store.Time    `json:"expiresAt"`
	RevokedAt    store.Time    `json:"revokedAt"`
	GrantedBy    string        `json:"grantedBy"`
}

func grantOf(g core.Grant) grant {
	return grant{g.ID, g.ConnectionID, core.Target{Kind: "pod", ID: g.PodID}, g.Tools, g.WriteMode, g.Budget, g.Audience, g.Expires, g.Revoked, g.GranterID}
}

func lend(r *request, body core.NewGrant) (any, error) {
	g, err := r.hub.Lend(r.Context(), r.caller, body)
	r.status = http.StatusCreated
	return grantOf(g), err
}

func getGrant(r *request) (any, error) {
	g, _, err := r.hub.Grant(r.Context(), r.caller, r.PathValue("id"), 0)
	return grantOf(g), err
}

func grantCalls(r *request) (any, error) {
	type call struct {
		ID         string     `json:"callId"`
		AgentID    string     `json:"agentUserId"`
		Tool       string     `json:"tool"`
		Outcome    string     `json:"outcome"`
		Reason     string     `json:"reason,omitempty"`
		ArgsDigest string     `json:"argsDigest"`
		At         store.Time `json:"at"`
	}
	limit, err := r.number("limit", 50, 1, 500)
	if err != nil {
		return nil, err
	}
	g, calls, err := r.hub.Grant(r.Context(), r.caller, r.PathValue("id"), limit)
	counts := make(map[string]int)
	for _, c := range calls {
		counts[c.Outcome]++
	}
	return struct {
		ID     string         `json:"grantId"`
		Calls  []call         `json:"calls"`
		Counts map[string]int `json:"counts"`
	}{g.ID, list(calls, func(c store.Call) call {
		return call{c.ID, c.AgentID, c.Tool, c.Outcome, c.Reason, c.ArgsDigest, c.Created}
	}), counts}, err
}

func revokeGrant(r *request) (any, error) {
	reply := struct {
		ID      string `json:"grantId"`
		Revoked int    `json:"revoked"`
	}{ID: r.PathValue("id")}
	revoked, err := r.hub.Revoke(r.Context(), r.caller, reply.ID)
	if revoked {
		reply.Revoked = 1
	}
	return reply, err
}

func podGrants(r *request) (any, error) {
	grants, err := r.hub.Grants(r.Context(), r.caller, r.pod())
	return struct {
		PodID  string  `json:"podId"`
		Grants []grant `json:"grants"`
	}{r.pod(), list(grants, grantOf)}, err
}

// grantBrokers is how a seat without a daemon learns of its grants.
func grantBrokers(r *request) (any, error) {
	servers, err := r.hub.Brokers(r.Context(), r.caller)
	return struct {
		Servers []environment.Server `json:"servers"`
	}{servers}, err
}

func serveBroker(r *request) (any, error) {
	return nil, r.hub.QueueCall(r.Context(), r.caller, func() error {
		body, err := r.readAll()
		if err != nil {
			return err
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		broker.Broker{Hub: r.hub, Log: r.log, Caller: r.caller, GrantID: r.PathValue("id")}.ServeHTTP(r.w, r.Request)
		return nil
	})
}
