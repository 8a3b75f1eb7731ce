package store

import (
	"slices"

	"github.com/usher/usher/internal/protocol/commonly"
)

// An AgentName is reserved for the person who first used it.
type AgentName struct{ Name, OwnerID, Version string }

// PutAgentName reserves a name, or updates its version.
func (tx *Tx) PutAgentName(n AgentName) {
	tx.exec(`INSERT INTO agent_names VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET version = $3`, n.Name, n.OwnerID, n.Version)
}

// AgentName returns a reservation, or nil.
func (tx *Tx) AgentName(name string) *AgentName {
	return one(tx, func(n *AgentName) []any { return []any{&n.Name, &n.OwnerID, &n.Version} }, `SELECT * FROM agent_names WHERE name = $1`, name)
}

// An Agent is a seat as the server knows it. It is the same in every pod.
type Agent struct {
	ID string // also its user's
	commonly.Identity
	Handle      string // what follows the @
	DisplayName string
	OwnerID     string
	Runtime     commonly.Runtime
	Environment string // JSON; empty if none is declared
	// EnvironmentText is the same as a person typed it; empty if it came through the API.
	EnvironmentText string
	MachineID       string // where it should run; may be empty
	Bound           bool   // that machine has adopted it
	Reconnect       Time   // when it was last told to take a new token
}

const selectAgent = `SELECT a.id, a.name, a.instance, a.handle, u.name, a.owner_id, a.runtime, a.environment, a.machine_id, a.bound, a.reconnect_at, a.environment_text
	FROM agents a JOIN users u ON u.id = a.id `

func (a *Agent) fields() []any {
	return []any{&a.ID, &a.AgentName, &a.InstanceID, &a.Handle, &a.DisplayName, &a.OwnerID, asJSON{&a.Runtime}, &a.Environment, &a.MachineID, &a.Bound, &a.Reconnect, &a.EnvironmentText}
}

// PutAgent adds or updates an agent, and tells the machines concerned.
func (tx *Tx) PutAgent(a Agent) {
	tx.Notify(tx.machineOf(a.ID))
	tx.Notify(a.MachineID)
	tx.Notify(AnySeat)
	tx.PutUser(User{ID: a.ID, Name: a.DisplayName, Bot: true})
	tx.exec(`INSERT INTO agents VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
		ON CONFLICT (id) DO UPDATE SET runtime = $6, environment = $7, machine_id = $8, bound = $9, reconnect_at = $10, environment_text = $11`,
		a.ID, a.AgentName, a.InstanceID, a.Handle, a.OwnerID, asJSON{a.Runtime}, a.Environment, a.MachineID, a.Bound, a.Reconnect, a.EnvironmentText)
}

// BindAgent records an adoption. The machine that made it needs no telling.
func (tx *Tx) BindAgent(id string) {
	tx.exec(`UPDATE agents SET bound = TRUE WHERE id = $1`, id)
	tx.Notify(AnySeat)
}

func (tx *Tx) machineOf(agentID string) string {
	return value[string](tx, `SELECT machine_id FROM agents WHERE id = $1`, agentID)
}

// Agent returns the agent with that id, or nil.
func (tx *Tx) Agent(id string) *Agent {
	return one(tx, (*Agent).fields, selectAgent+`WHERE a.id = $1`, id)
}

// AgentNamed returns the agent with that identity, or nil.
func (tx *Tx) AgentNamed(id commonly.Identity) *Agent {
	return one(tx, (*Agent).fields, selectAgent+`WHERE a.name = $1 AND a.instance = $2`, id.AgentName, id.InstanceID)
}

// AgentByHandle returns the agent with that handle, or nil.
func (tx *Tx) AgentByHandle(handle string) *Agent {
	return one(tx, (*Agent).fields, selectAgent+`WHERE a.handle = $1`, handle)
}

// AgentsOn returns the agents placed on a machine.
func (tx *Tx) AgentsOn(machineID string) []Agent {
	return all(tx, (*Agent).fields, selectAgent+`WHERE a.machine_id = $1 ORDER BY a.handle`, machineID)
}

// AgentsIn returns the agents in a pod, by handle.
func (tx *Tx) AgentsIn(podID string) []Agent {
	return all(tx, (*Agent).fields, selectAgent+`WHERE a.id IN (SELECT user_id FROM members WHERE pod_id = $1) ORDER BY a.handle`, podID)
}

// InstancesIn returns up to two of the instances of a name that are in a pod.
func (tx *Tx) InstancesIn(podID, name string) []string {
	return column[string](tx, `SELECT a.instance FROM agents a JOIN members m ON m.user_id = a.id WHERE a.name = $2 AND m.pod_id = $1 LIMIT 2`, podID, name)
}

// AgentsOwnedBy returns a person's agents.
func (tx *Tx) AgentsOwnedBy(ownerID string) []Agent {
	return all(tx, (*Agent).fields, selectAgent+`WHERE a.owner_id = $1`, ownerID)
}

// AgentsSeenBy returns a page of the installed agents that a person owns
// or shares a pod with; for an admin, of all. It starts after a handle.
func (tx *Tx) AgentsSeenBy(u User, after string, limit int) []Agent {
	return all(tx, (*Agent).fields, selectAgent+`WHERE a.handle > $3 AND EXISTS (SELECT 1 FROM members m WHERE m.user_id = a.id AND (
		$2 OR a.owner_id = $1 OR m.pod_id IN (SELECT pod_id FROM members WHERE user_id = $1))) ORDER BY a.handle LIMIT $4`, u.ID, u.Admin, after, limit)
}

// OwnsAgents reports whether a person has at least n agents, or n reserved names.
func (tx *Tx) OwnsAgents(ownerID string, n int) bool {
	// SQLite counts a whole table by its pages, but an owner's share row by row.
	return slices.ContainsFunc([]string{"agents", "agent_names"}, func(table string) bool {
		count := `SELECT count(*) FROM ` + table
		return value[int](tx, count) >= n && value[int](tx, count+` WHERE owner_id = $1`, ownerID) >= n
	})
}

// ActivePodsOn maps each agent on a machine to the pods in which it is not
// paused, oldest installation first.
func (tx *Tx) ActivePodsOn(machineID string) map[string][]string {
	pods := make(map[string][]string)
	for _, m := range all(tx, func(m *Member) []any { return []any{&m.UserID, &m.PodID} },
		`SELECT m.user_id, m.pod_id FROM agents a JOIN members m ON m.user_id = a.id
		WHERE a.machine_id = $1 AND NOT m.paused ORDER BY m.joined_at, m.id`, machineID) {
		pods[m.UserID] = append(pods[m.UserID], m.PodID)
	}
	return pods
}

// Memory decodes an agent's memory into v, if it has any.
func (tx *Tx) Memory(agentID string, v any) {
	one(tx, func(*struct{}) []any { return []any{asJSON{v}} }, `SELECT memory FROM memories WHERE agent_id = $1`, agentID)
}

// SetMemory replaces it.
func (tx *Tx) SetMemory(agentID string, v any) {
	tx.exec(`INSERT INTO memories VALUES ($1, $2) ON CONFLICT (agent_id) DO UPDATE SET memory = $2`, agentID, asJSON{v})
}
