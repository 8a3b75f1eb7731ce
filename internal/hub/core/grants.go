package core

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/usher/usher/internal/hub/store"
)

// The write modes of a grant.
const (
	GrantRead  = "read" // only tools that the server marks as read-only
	GrantWrite = "write"
)

const (
	maxLiveGrants = 32 // in one pod
	maxGrantTools = 200
	maxGrantLife  = 366 * day
	maxWindow     = 30 * day // calls are kept no longer
)

// A Target is what a grant is given to.
type Target struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
}

// A NewGrant lends named tools of a connection to a pod.
type NewGrant struct {
	ConnectionID string        `json:"connectionId"`
	Target       Target        `json:"target"`
	Tools        []string      `json:"tools"`
	WriteMode    string        `json:"writeMode"`
	ExpiresAt    string        `json:"expiresAt"`
	Audience     []string      `json:"audience"` // user ids; if nil, the pod's members as they are now
	Budget       *store.Budget `json:"budget"`
}

// A Grant is a grant with the names that it refers to.
type Grant struct {
	store.Grant
	Connection, Granter string

	// Only a pod's list has these.
	Holders, Others []string    // the handles of the pod's seats that can use it, and of the rest
	LastCall        *store.Call // nil if there has been none
}

func describeGrant(tx *store.Tx, g store.Grant) Grant {
	conn, _ := found(tx.Connection(g.ConnectionID))
	granter, _ := found(tx.User(g.GranterID))
	return Grant{Grant: g, Connection: conn.Name, Granter: granter.Name}
}

func (n NewGrant) check() (expires store.Time, err error) {
	at, err := time.Parse(time.RFC3339, n.ExpiresAt)
	switch b := n.Budget; {
	case n.Target.Kind != "pod" || n.Target.ID == "":
		return 0, Invalid("target", `must be {"kind": "pod", "id": ...}`).as("invalid_target")
	case len(n.Tools) == 0 || len(n.Tools) > maxGrantTools || slices.ContainsFunc(n.Tools, func(t string) bool { return t == "*" || line("", t, 128) != nil }):
		return 0, Invalid("tools", "must name 1 to %d tools", maxGrantTools).as("invalid_tools")
	case n.WriteMode != GrantRead && n.WriteMode != GrantWrite:
		return 0, Invalid("writeMode", "must be read or write; the hub has no confirmations").as("invalid_write_mode")
	case n.ExpiresAt == "":
		return 0, Invalid("expiresAt", "is required").as("missing_expiry")
	case err != nil || time.Until(at) <= 0 || time.Until(at) > maxGrantLife:
		return 0, Invalid("expiresAt", "must be an ISO 8601 time within the coming year").as("invalid_expiry")
	case b != nil && (b.Calls <= 0 || b.WindowMs <= 0 || b.WindowMs > maxWindow.Milliseconds()):
		return 0, Invalid("budget", "must have positive calls, and a windowMs of at most 30 days").as("invalid_budget")
	}
	return store.At(at), nil
}

// Lend makes a grant.
func (h *Hub) Lend(ctx context.Context, c Caller, n NewGrant) (Grant, error) {
	expires, err := n.check()
	if err != nil {
		return Grant{}, err
	}
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (Grant, error) {
		p, err := memberPod(tx, c, n.Target.ID)
		if err != nil {
			return Grant{}, forbidden("access_denied", "You can lend tools only to a pod that you are in").at("target")
		}
		conn := tx.Connection(n.ConnectionID)
		if conn == nil {
			return Grant{}, notFound("Connection").as("connection_not_found").at("connectionId")
		}
		if len(tx.LiveGrants(p.ID)) >= maxLiveGrants {
			return Grant{}, overLimit(maxLiveGrants, "live grants in one pod")
		}
		g := store.Grant{
			ID: "grant_" + uuid.NewString(), ConnectionID: conn.ID, PodID: p.ID, GranterID: c.User.ID,
			Tools: n.Tools, WriteMode: n.WriteMode, Budget: n.Budget, Created: tx.Now, Expires: expires,
		}
		audience := slices.Compact(slices.Sorted(slices.Values(n.Audience)))
		for _, m := range tx.Members(p.ID) {
			if _, named := slices.BinarySearch(audience, m.UserID); named || n.Audience == nil {
				g.Audience = append(g.Audience, m.UserID)
			}
		}
		if len(g.Audience) < max(len(audience), 1) {
			return Grant{}, Invalid("audience", "must be the user ids of members of the pod").as("invalid_audience")
		}
		tx.PutGrant(g)
		return describeGrant(tx, g), nil
	})
}

// visibleGrant returns a grant to the members of its pod, and to an admin,
// who answers for its connection.
func visibleGrant(tx *store.Tx, c Caller, id string) (store.Grant, error) {
	g, ok := found(tx.Grant(id))
	if _, err := memberPod(tx, c, g.PodID); !ok || err != nil && !c.User.Admin {
		return store.Grant{}, notFound("Grant").as("grant_not_found")
	}
	return g, nil
}

// Grant returns a grant, and up to that many of its last calls.
func (h *Hub) Grant(ctx context.Context, c Caller, id string, calls int) (g Grant, last []store.Call, err error) {
	err = h.store.Read(ctx, func(tx *store.Tx) error {
		stored, err := visibleGrant(tx, c, id)
		if err == nil {
			g, last = describeGrant(tx, stored), tx.Calls(id, calls)
		}
		return err
	})
	return g, last, err
}

// Grants returns a pod's grants, the live ones first.
func (h *Hub) Grants(ctx context.Context, c Caller, podID string) ([]Grant, error) {
	return read(ctx, h, func(tx *store.Tx) (list []Grant, err error) {
		if _, err := memberPod(tx, c, podID); err != nil {
			return nil, err
		}
		agents := tx.AgentsIn(podID)
		for _, stored := range tx.Grants(podID, 2*maxLiveGrants) {
			g, audience := describeGrant(tx, stored), slices.Sorted(slices.Values(stored.Audience))
			for _, a := range agents {
				if _, named := slices.BinarySearch(audience, a.ID); named && takesServers(a) {
					g.Holders = append(g.Holders, a.Handle)
				} else {
					g.Others = append(g.Others, a.Handle)
				}
			}
			for _, call := range tx.Calls(g.ID, 1) {
				g.LastCall = &call
			}
			list = append(list, g)
		}
		return list, nil
	})
}

// Revoke ends a grant, and reports whether it had not been revoked before.
func (h *Hub) Revoke(ctx context.Context, c Caller, id string) (bool, error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (bool, error) {
		g, err := visibleGrant(tx, c, id)
		if err != nil {
			return false, err
		}
		if p, _ := found(tx.Pod(g.PodID)); g.GranterID != c.User.ID && !c.Runs(p) {
			return false, forbidden("access_denied", "Only the member who lent these tools, the pod's owner or an admin can revoke them")
		}
		if g.Revoked != 0 {
			return false, nil
		}
		g.Revoked = tx.Now
		tx.PutGrant(g)
		return true, nil
	})
}
