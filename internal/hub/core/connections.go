package core

import (
	"context"
	"net/url"

	"github.com/usher/usher/internal/hub/store"
)

// A NewConnection registers an MCP server that speaks streamable HTTP.
type NewConnection struct {
	Name  string `json:"name"`
	URL   string `json:"url"`
	Token string `json:"token"` // sent to it as a bearer token
}

// The hub calls a connection's URL from its own network, so only an admin names one.
func notAdmin() *Refusal {
	return forbidden("admin_only", "Only an admin can register or remove an MCP server")
}

// AddConnection registers a server.
func (h *Hub) AddConnection(ctx context.Context, c Caller, n NewConnection) (store.Connection, error) {
	const maxConnections = 200
	conn := store.Connection{ID: store.NewID(), Name: n.Name, URL: n.URL, Secret: n.Token}
	u, err := url.Parse(n.URL)
	switch {
	case !c.User.Admin:
		return conn, notAdmin()
	case len(n.Name) > maxName || !spelled(n.Name, "-"):
		return conn, Invalid("name", "must be at most %d lower-case letters, digits and hyphens", maxName)
	case err != nil || len(n.URL) > 2048 || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil:
		return conn, Invalid("url", "must be an http or https URL with no login in it")
	}
	if err := optionalLine("token", n.Token, 8192); err != nil {
		return conn, err
	}
	return conn, h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		if tx.Connection(n.Name) != nil {
			return conflict("name_taken", "A server named %s is registered already", n.Name).at("name")
		}
		if len(tx.Connections()) >= maxConnections {
			return overLimit(maxConnections, "MCP servers")
		}
		tx.AddConnection(conn)
		return nil
	})
}

// Connections lists the servers without their tokens. Only an admin sees
// their URLs, which may hold a key.
func (h *Hub) Connections(ctx context.Context, c Caller) ([]store.Connection, error) {
	return read(ctx, h, func(tx *store.Tx) ([]store.Connection, error) {
		list := tx.Connections()
		for i := range list {
			if list[i].Secret = ""; !c.User.Admin {
				list[i].URL = ""
			}
		}
		return list, nil
	})
}

// Server returns a connection with its token, for the hub to list its tools on
// behalf of a person, who could lend them. The caller must not be shown it.
func (h *Hub) Server(ctx context.Context, c Caller, key string) (store.Connection, error) {
	const listsPerMinute = 240
	if _, err := h.attempts.take("tools "+c.User.ID, listsPerMinute); err != nil {
		return store.Connection{}, err
	}
	return read(ctx, h, func(tx *store.Tx) (store.Connection, error) {
		conn, ok := found(tx.Connection(key))
		if !ok {
			return conn, notFound("Connection").as("connection_not_found").at("connectionId")
		}
		return conn, nil
	})
}

// RemoveConnection forgets a server, and with it its grants.
func (h *Hub) RemoveConnection(ctx context.Context, c Caller, key string) error {
	if !c.User.Admin {
		return notAdmin()
	}
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		conn := tx.Connection(key)
		if conn == nil {
			return notFound("Connection").as("connection_not_found")
		}
		tx.DeleteConnection(conn.ID)
		return nil
	})
}
