// Package control lets another usher process reach a running sandbox, through
// a socket in usher's state.
package control

import (
	"time"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/event"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sandbox/resolve"
)

// version changes with any field of a control message or of the supervisor's,
// as they travel by position.
const version = 3

// A Request asks for the sandbox's Info, and for what its fields say.
type Request struct {
	Version  int
	Attach   bool
	Refusals time.Time
	Edit     *resolve.Edit
	Pause    []string  // if it can write in one of these, until the file in the reply is closed
	Inspect  *Question // an empty one asks for the report
	Requests bool
	Answer   *request.Answer
	Settled  *Settled
	Refresh  bool // its workspace has a new held file
}

// Settled says that a stored request of the sandbox's workspace was answered.
type Settled struct {
	Request request.Request
	Verdict request.Verdict
}

// A Reply answers the fields of its Request.
type Reply struct {
	Err      string
	Info     Info
	Env      []string
	Refusals []event.Event
	Reach    Reach
	Report   resolve.Report
	Decision policy.Decision
	Requests []request.Request // those in its queue
	Outcome  Outcome
	Stale    bool // Err is request.ErrStale
}

// A Question asks about one access.
type Question struct {
	Access string // "read", "write" or "net"
	Target string
}

// Info describes a running sandbox.
type Info struct {
	Name      string    `json:"name"`
	PID       int       `json:"pid"`
	FrontEnd  string    `json:"host"`
	Seat      string    `json:"seat,omitempty"`
	Backend   string    `json:"backend"`
	Workspace string    `json:"workspace"`
	Command   []string  `json:"command,omitempty"`
	Digest    string    `json:"digest"`
	Started   time.Time `json:"started"`
	Problem   string    `json:"problem,omitempty"` // why it did not answer
}

// An Effect says when a change holds in a running sandbox.
type Effect string

// The effects. Their names appear in JSON output.
const (
	Now         Effect = "now"
	NextCommand Effect = "next-command" // the backend cannot reach running ones
	OnResume    Effect = "on-resume"    // its usher is suspended
	NotConfined Effect = "unconfined"
	Failed      Effect = "failed"
	Ended       Effect = "ended"
)

// A Reach says what a change did in one running sandbox.
type Reach struct {
	Name    string        `json:"name"`
	Effect  Effect        `json:"effect"`
	Changed []string      `json:"changed,omitempty"`
	Error   string        `json:"error,omitempty"`
	Kept    []string      `json:"kept,omitempty"` // what was removed, and running commands still have
	Holders []jail.Holder `json:"holders,omitempty"`
	Notes   []string      `json:"notes,omitempty"`
}
