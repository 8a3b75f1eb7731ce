package store

// Exec runs any statement.
func (tx *Tx) Exec(statement string) { tx.exec(statement) }

// Tables returns the tables that the database has, and those that CopyTo knows.
func (tx *Tx) Tables() (present, copied []string) {
	return column[string](tx, tx.dialect.listTables), tables[:]
}
