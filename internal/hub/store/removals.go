package store

// A Removal keeps a person out of a pod.
type Removal struct {
	UserID, Name string
	At           Time
}

const selectRemoval = `SELECT r.user_id, u.name, r.removed_at FROM removals r JOIN users u ON u.id = r.user_id WHERE r.pod_id = $1 `

func (r *Removal) fields() []any { return []any{&r.UserID, &r.Name, &r.At} }

// AddRemoval records one.
func (tx *Tx) AddRemoval(podID, userID string) {
	tx.exec(`INSERT INTO removals VALUES ($1, $2, $3) ON CONFLICT (pod_id, user_id) DO UPDATE SET removed_at = $3`, podID, userID, tx.Now)
}

// DeleteRemoval lifts it.
func (tx *Tx) DeleteRemoval(podID, userID string) {
	tx.exec(`DELETE FROM removals WHERE pod_id = $1 AND user_id = $2`, podID, userID)
}

// Removal returns a person's, or nil.
func (tx *Tx) Removal(podID, userID string) *Removal {
	return one(tx, (*Removal).fields, selectRemoval+`AND r.user_id = $2`, podID, userID)
}

// Removals returns a pod's newest.
func (tx *Tx) Removals(podID string, limit int) []Removal {
	return all(tx, (*Removal).fields, selectRemoval+`ORDER BY r.removed_at DESC, u.name LIMIT $2`, podID, limit)
}
