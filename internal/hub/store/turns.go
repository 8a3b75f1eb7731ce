package store

import "github.com/usher/usher/internal/protocol/commonly"

// An UndoState says how far the undoing of a turn has come.
type UndoState string

// The states. The zero value means that no one has asked.
const (
	UndoAsked  UndoState = "asked"
	UndoDone   UndoState = "done"
	UndoFailed UndoState = "failed"
)

// A Turn is an agent's work on one event, as far as a pod is shown it.
type Turn struct {
	ID, AgentID, PodID string // the id is the event's
	MessageID          int64  // that asked; 0 if none did
	AskerID            string
	AfterID            int64         // the message that it is shown after; 0 until it has ended
	Report             commonly.Turn // without patches
	Undoable           bool
	Started, Updated   Time

	// PutTurn leaves these as they are.
	StoppedBy   string // a name
	AskedAgain  bool
	Undo        UndoState
	UndoProblem string
}

func (t *Turn) fields() []any {
	return []any{
		&t.ID, &t.AgentID, &t.PodID, &t.MessageID, &t.AskerID, &t.AfterID, asJSON{&t.Report}, &t.Undoable, &t.Started, &t.Updated,
		&t.StoppedBy, &t.AskedAgain, &t.Undo, &t.UndoProblem,
	}
}

// PutTurn adds a turn, or replaces its report.
func (tx *Tx) PutTurn(t Turn) {
	tx.exec(`INSERT INTO turns (id, agent_id, pod_id, message_id, asker_id, after_id, report, undoable, started_at, updated_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
		ON CONFLICT (id) DO UPDATE SET after_id = $6, report = $7, undoable = $8, started_at = $9, updated_at = $10`,
		t.ID, t.AgentID, t.PodID, t.MessageID, t.AskerID, t.AfterID, asJSON{t.Report}, t.Undoable, t.Started, tx.Now)
	tx.Notify(t.PodID)
}

// MarkTurn stores what people have asked of a turn, and what came of it.
func (tx *Tx) MarkTurn(t Turn) {
	tx.exec(`UPDATE turns SET stopped_by = $2, asked_again = $3, undo = $4, undo_problem = $5 WHERE id = $1`, t.ID, t.StoppedBy, t.AskedAgain, string(t.Undo), t.UndoProblem)
	tx.Notify(t.PodID)
	tx.Notify(t.ID)
}

// DeleteTurn removes one of which there is nothing to show.
func (tx *Tx) DeleteTurn(t Turn) {
	tx.exec(`DELETE FROM turns WHERE id = $1`, t.ID)
	tx.Notify(t.PodID)
}

// EndUndoable makes an agent's other turns final.
func (tx *Tx) EndUndoable(agentID, exceptID string) {
	for _, podID := range column[string](tx, `UPDATE turns SET undoable = FALSE WHERE agent_id = $1 AND undoable AND id <> $2 RETURNING pod_id`, agentID, exceptID) {
		tx.Notify(podID)
	}
}

// Turn returns the turn with that id, or nil.
func (tx *Tx) Turn(id string) *Turn {
	return one(tx, (*Turn).fields, `SELECT * FROM turns WHERE id = $1`, id)
}

// EndedTurns returns the last of those that follow a pod's messages from one id to another, newest first.
func (tx *Tx) EndedTurns(podID string, first, last int64, limit int) []Turn {
	return all(tx, (*Turn).fields, `SELECT * FROM turns WHERE pod_id = $1 AND after_id BETWEEN $2 AND $3
		ORDER BY after_id DESC, started_at DESC, id LIMIT $4`, podID, first, last, limit)
}

// OpenTurn returns the turn that an agent last reported on and has not ended in a pod, or nil.
func (tx *Tx) OpenTurn(podID, agentID string) *Turn {
	return one(tx, (*Turn).fields, `SELECT t.* FROM turns t JOIN events e ON e.id = t.id
		WHERE t.pod_id = $1 AND t.after_id = 0 AND t.agent_id = $2 AND e.closed_at = 0 ORDER BY t.updated_at DESC LIMIT 1`, podID, agentID)
}

// PutDiff stores a turn's files with their patches.
func (tx *Tx) PutDiff(turnID string, files []commonly.FileChange) {
	tx.exec(`INSERT INTO diffs VALUES ($1, $2, $3) ON CONFLICT (turn_id) DO UPDATE SET files = $3`, turnID, tx.Now, asJSON{files})
}

// Diff returns them, or nil if they are no longer kept.
func (tx *Tx) Diff(turnID string) (files []commonly.FileChange) {
	one(tx, func(*struct{}) []any { return []any{asJSON{&files}} }, `SELECT files FROM diffs WHERE turn_id = $1`, turnID)
	return files
}
