package store

// AddSubmission records that a form is being acted on, and reports whether that is the first time.
func (tx *Tx) AddSubmission(hash string) bool {
	return tx.exec(`INSERT INTO submissions VALUES ($1, $2) ON CONFLICT DO NOTHING`, hash, tx.Now) > 0
}

// Submitted reports whether it has been.
func (tx *Tx) Submitted(hash string) bool {
	return value[int](tx, `SELECT 1 FROM submissions WHERE hash = $1`, hash) == 1
}
