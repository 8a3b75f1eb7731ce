package commonly

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// This file is an extension. Use it only if Client.HasTurns says so.

// A TurnState says how far a turn has come.
type TurnState string

// The states of a turn. An event that is tried again runs again.
const (
	TurnRunning  TurnState = "running"
	TurnRetrying TurnState = "retrying" // it failed, and will be tried again
	TurnDone     TurnState = "done"
	TurnStopped  TurnState = "stopped" // by a person
	TurnFailed   TurnState = "failed"  // this delivery is given up, or was refused
)

// A Problem is a failure, in words for anyone who waits for the seat.
type Problem struct {
	Cause string `json:"cause"`
	Next  string `json:"next,omitempty"` // what to do about it
}

func (p Problem) String() string {
	if p.Next == "" {
		return p.Cause
	}
	return p.Cause + " " + p.Next
}

// A Turn is a seat's work on one event, whose id is also the turn's. Each
// report replaces the last.
type Turn struct {
	PodID     string    `json:"podId"`
	MessageID ID        `json:"messageId,omitempty"` // the message that asked
	State     TurnState `json:"state"`
	// Problems says why it failed, or what went wrong in a turn that ended well,
	// such as a push or an attachment.
	Problems []Problem `json:"problems,omitempty"`
	Requests []Request `json:"requests,omitempty"` // those that came up in this turn
	Changes  *Changes  `json:"changes,omitempty"`  // nil if there are none
	// Undoable says that the seat can undo it, until the seat's next turn.
	Undoable bool `json:"undoable,omitempty"`
}

// The most that one report holds. With these it fits a request to the hub.
const (
	MaxTurnItems    = 20 // problems, requests, commits
	MaxChangedFiles = 300
	MaxPatchBytes   = 512 << 10 // all files together, as JSON
)

// Changes is what a turn did to the seat's repository.
type Changes struct {
	Branch  string       `json:"branch,omitempty"`
	Commits []Commit     `json:"commits,omitempty"` // new ones, oldest first
	Pushed  []string     `json:"pushed,omitempty"`  // branches that the remote accepted
	Files   []FileChange `json:"files,omitempty"`
	// MoreFiles counts the changed files past MaxChangedFiles.
	MoreFiles int `json:"moreFiles,omitempty"`
}

// A Commit is one that a turn made.
type Commit struct {
	ID      string `json:"id"`
	Subject string `json:"subject"`
}

// The statuses of a FileChange.
const (
	FileAdded    = "added"
	FileModified = "modified"
	FileDeleted  = "deleted"
)

// A FileChange is the difference in one file between a turn's start and its end.
type FileChange struct {
	Path    string `json:"path"` // relative to the workspace
	Status  string `json:"status"`
	Added   int    `json:"added"` // lines
	Removed int    `json:"removed"`
	// Patch holds the hunks of a unified diff, from the first @@ on.
	Patch string `json:"patch,omitempty"`
	// Omitted says why there is no patch, such as "binary" or "too large".
	Omitted string `json:"omitted,omitempty"`
}

// A Request is something that a seat was refused or asked for. Only the
// operator can grant it, on the seat's machine.
type Request struct {
	ID     string `json:"id"`
	Kind   string `json:"kind"` // write, read, host, port or held
	Target string `json:"target"`
	Reason string `json:"reason,omitempty"` // in the agent's words
	// Approve is the command that grants it.
	Approve string `json:"approve"`
}

// A TurnControl says what people want of a running turn.
type TurnControl struct {
	Stop bool   `json:"stop"`
	By   string `json:"by,omitempty"` // a person's name
}

// An UndoResult answers an event of type EventUndo.
type UndoResult struct {
	Undone  bool     `json:"undone"`
	Problem *Problem `json:"problem,omitempty"` // why not
}

const turnRoute = RuntimePrefix + "/turns/%s"

// ReportTurn says how the turn for an event stands.
func (c *Client) ReportTurn(ctx context.Context, eventID string, turn Turn) error {
	return c.Do(ctx, http.MethodPut, Path(turnRoute, eventID), turn, nil)
}

// WatchTurn returns when someone asks to stop the turn, or after wait.
func (c *Client) WatchTurn(ctx context.Context, eventID string, wait time.Duration) (TurnControl, error) {
	var out TurnControl
	path := fmt.Sprintf("%s?waitMs=%d", Path(turnRoute, eventID), wait.Milliseconds())
	err := c.send(ctx, request{method: http.MethodGet, path: path, timeout: wait + readTimeout}, &out)
	return out, err
}

// ReportUndo says what came of a request to undo a turn.
func (c *Client) ReportUndo(ctx context.Context, turnID string, result UndoResult) error {
	return c.Do(ctx, http.MethodPost, Path(turnRoute+"/undo", turnID), result, nil)
}

// ReportSeat is the heartbeat of a seat that no daemon runs.
func (c *Client) ReportSeat(ctx context.Context, state SeatState) error {
	return c.Do(ctx, http.MethodPut, RuntimePrefix+"/state", state, nil)
}
