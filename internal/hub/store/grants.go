package store

// A Connection is an MCP server that an admin has registered.
type Connection struct {
	ID, Name, URL string
	Secret        string // a bearer token; the hub must send it, so it is no hash
}

const selectConnection = `SELECT id, name, url, secret FROM connections `

func (c *Connection) fields() []any { return []any{&c.ID, &c.Name, &c.URL, &c.Secret} }

// AddConnection stores a connection.
func (tx *Tx) AddConnection(c Connection) {
	tx.exec(`INSERT INTO connections VALUES ($1, $2, $3, $4, $5)`, c.ID, c.Name, c.URL, c.Secret, tx.Now)
}

// Connection returns the connection with that id or name, or nil.
func (tx *Tx) Connection(key string) *Connection {
	return one(tx, (*Connection).fields, selectConnection+`WHERE id = $1 OR name = $1`, key)
}

// Connections returns all, by name.
func (tx *Tx) Connections() []Connection {
	return all(tx, (*Connection).fields, selectConnection+`ORDER BY name`)
}

// DeleteConnection removes a connection and its grants.
func (tx *Tx) DeleteConnection(id string) {
	for _, podID := range column[string](tx, `SELECT DISTINCT pod_id FROM grants WHERE connection_id = $1`, id) {
		tx.grantsChanged(podID)
	}
	tx.exec(`DELETE FROM connections WHERE id = $1`, id)
}

// A Budget limits the calls made in any window of time.
type Budget struct {
	Calls    int   `json:"calls"`
	WindowMs int64 `json:"windowMs"`
}

// A Grant lends tools of a connection to agents in a pod.
type Grant struct {
	ID, ConnectionID, PodID, GranterID string
	Tools                              []string
	WriteMode                          string
	Audience                           []string // user ids
	Budget                             *Budget
	Created, Expires, Revoked          Time
}

func (g *Grant) fields() []any {
	return []any{&g.ID, &g.ConnectionID, &g.PodID, &g.GranterID, asJSON{&g.Tools}, &g.WriteMode, asJSON{&g.Audience}, asJSON{&g.Budget}, &g.Created, &g.Expires, &g.Revoked}
}

// Live reports whether the grant is neither revoked nor expired.
func (g *Grant) Live(now Time) bool { return g.Revoked == 0 && g.Expires > now }

// PutGrant adds a grant or records its revocation, and tells the machines concerned.
func (tx *Tx) PutGrant(g Grant) {
	tx.exec(`INSERT INTO grants VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT (id) DO UPDATE SET revoked_at = $11`,
		g.ID, g.ConnectionID, g.PodID, g.GranterID, asJSON{g.Tools}, g.WriteMode, asJSON{g.Audience}, asJSON{g.Budget}, g.Created, g.Expires, g.Revoked)
	tx.grantsChanged(g.PodID)
}

func (tx *Tx) grantsChanged(podID string) {
	for _, id := range column[string](tx, `SELECT DISTINCT a.machine_id FROM members m JOIN agents a ON a.id = m.user_id WHERE m.pod_id = $1`, podID) {
		tx.Notify(id)
	}
}

// Grant returns the grant with that id, or nil.
func (tx *Tx) Grant(id string) *Grant {
	return one(tx, (*Grant).fields, `SELECT * FROM grants WHERE id = $1`, id)
}

// Grants returns a pod's grants, the live ones first and then the newest.
func (tx *Tx) Grants(podID string, limit int) []Grant {
	return all(tx, (*Grant).fields, `SELECT * FROM grants WHERE pod_id = $1
		ORDER BY (revoked_at = 0 AND expires_at > $2) DESC, created_at DESC, id LIMIT $3`, podID, tx.Now, limit)
}

// LiveGrants returns a pod's live grants, oldest first.
func (tx *Tx) LiveGrants(podID string) []Grant {
	return all(tx, (*Grant).fields, `SELECT * FROM grants WHERE pod_id = $1 AND expires_at > $2 AND revoked_at = 0 ORDER BY created_at, id`, podID, tx.Now)
}

// A Call is one use of a grant, made or refused.
type Call struct {
	ID, GrantID, AgentID  string
	Tool, Outcome, Reason string
	ArgsDigest            string
	Created               Time
}

// CallRefused is the outcome of a call that never reached the server.
const CallRefused = "refused"

// PutCall records a call, or its outcome.
func (tx *Tx) PutCall(c Call) {
	tx.exec(`INSERT INTO grant_calls VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE SET outcome = $5, reason = $6`,
		c.ID, c.GrantID, c.AgentID, c.Tool, c.Outcome, c.Reason, c.ArgsDigest, c.Created)
}

// Calls returns a grant's newest calls.
func (tx *Tx) Calls(grantID string, limit int) []Call {
	return all(tx, func(c *Call) []any {
		return []any{&c.ID, &c.GrantID, &c.AgentID, &c.Tool, &c.Outcome, &c.Reason, &c.ArgsDigest, &c.Created}
	}, `SELECT * FROM grant_calls WHERE grant_id = $1 ORDER BY created_at DESC, id LIMIT $2`, grantID, limit)
}

// CountCalls counts a grant's calls after a time, leaving out those refused.
func (tx *Tx) CountCalls(grantID string, since Time) int {
	return value[int](tx, `SELECT count(*) FROM grant_calls WHERE grant_id = $1 AND created_at > $2 AND outcome <> $3`, grantID, since, CallRefused)
}
