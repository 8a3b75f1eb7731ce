package commonly

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// The states of a seat. An instance drops a row with any other.
const (
	StateRunning = "running"
	StateStopped = "stopped"
	StateCrashed = "crashed"
)

// A Phase is an extension that says more than the state.
type Phase string

// The phases of a seat.
const (
	PhaseIdle     Phase = "idle"     // waiting for an event
	PhaseBusy     Phase = "busy"     // in a turn
	PhaseRetrying Phase = "retrying" // backing off after an error
	PhaseFailed   Phase = "failed"   // too many errors in a row, or it cannot start
	PhaseRefused  Phase = "refused"  // not started, as its declaration was refused
	PhaseStopped  Phase = "stopped"  // not running on this machine's daemon
)

// A SeatState is a daemon's report on one seat.
type SeatState struct {
	Identity
	State      string    `json:"state"`
	Restarts   int       `json:"restarts"`
	Adapter    string    `json:"adapter,omitempty"`
	Model      string    `json:"model,omitempty"`
	Effort     string    `json:"effort,omitempty"`
	LastTurnAt time.Time `json:"lastTurnAt,omitzero"`
	LastError  string    `json:"lastError,omitempty"`

	// The rest are extensions.
	Phase Phase `json:"phase,omitempty"`
	// Declared is what the server asked for, in short; nil if it asked for nothing.
	Declared *Confinement `json:"declared,omitempty"`
	// Enforced is what the seat's turns run under; nil if none can run.
	Enforced *Confinement `json:"enforced,omitempty"`
	Backend  string       `json:"backend,omitempty"`
	Digest   string       `json:"policyDigest,omitempty"`
	Refusals []Refusal    `json:"refusals,omitempty"`
	// Approve is the command that admits the refused declaration, if one can.
	Approve string `json:"approve,omitempty"`
	// Problem says why the seat does not answer. Unlike LastError, it is for
	// everyone in the seat's pods.
	Problem *Problem `json:"problem,omitempty"`
	// Warnings name what was admitted and does not work as declared, such as a
	// directory that does not exist.
	Warnings []string  `json:"warnings,omitempty"`
	Requests []Request `json:"requests,omitempty"` // those that still wait
}

// A Confinement sums up a seat's sandbox, leaving out usher's defaults.
type Confinement struct {
	// Trust is "public" when the agent has no shell, write or web tool.
	Trust string `json:"trust,omitempty"`
	// Mode is "workspace", "read-only", "bwrap" or "none"; empty if undeclared.
	Mode    string   `json:"mode,omitempty"`
	Write   []string `json:"write,omitempty"`
	Read    []string `json:"read,omitempty"`
	Hosts   []string `json:"hosts,omitempty"` // "*" is any public host
	Servers []string `json:"mcp,omitempty"`   // the names of MCP servers

	Repository string   `json:"repository,omitempty"` // what the workspace is a clone of
	Branch     string   `json:"branch,omitempty"`
	Push       []string `json:"push,omitempty"`    // patterns of branches
	Secrets    []string `json:"secrets,omitempty"` // names, never values
}

// A Refusal is one item of a declaration that the daemon did not accept.
type Refusal struct {
	Item       string `json:"item"`
	Reason     string `json:"reason"`
	Approvable bool   `json:"approvable"`
}

// A Harness is an agent CLI that a machine may have.
type Harness struct {
	Harness   string `json:"harness"`
	Installed bool   `json:"installed"`
}

// A Heartbeat says that a daemon is alive, and how its seats are.
type Heartbeat struct {
	// Agents replaces the last report. Nil leaves it.
	Agents    []SeatState `json:"agents,omitzero"`
	Inventory []Harness   `json:"runtimeInventory,omitempty"`
	Host      *Host       `json:"host,omitempty"`
	// Partial is an extension, sent only to the hub: Agents replaces just the
	// rows that it names. It keeps the report of many seats under the
	// request limit.
	Partial bool `json:"partial,omitempty"`
	// Stopping is an extension: this is the daemon's last heartbeat.
	Stopping bool `json:"stopping,omitempty"`
}

// Heartbeat sends one for the machine with that id.
func (c *Client) Heartbeat(ctx context.Context, id string, beat Heartbeat) error {
	return c.Do(ctx, http.MethodPost, Path("/api/machines/%s/heartbeat", id), beat, new(json.RawMessage))
}
