package store

import (
	"embed"
	"errors"
	"fmt"
	"slices"
	"time"
)

// The nth file, in order of name, takes the tables to version n.
//
//go:embed migrations/*.sql
var migrations embed.FS

func migrate(tx *Tx) error {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	if tables := column[string](tx, tx.dialect.listTables); len(tables) == 0 {
		tx.exec(`CREATE TABLE hub_migrations (version BIGINT PRIMARY KEY, applied_at BIGINT NOT NULL)`)
	} else if !slices.Contains(tables, "hub_migrations") {
		return errors.New("it holds tables that are not a hub's; give an empty database or a new file")
	}
	version := value[int](tx, `SELECT coalesce(max(version), 0) FROM hub_migrations`)
	if version > len(files) {
		return fmt.Errorf("its format is version %d, and this usher knows up to %d; upgrade usher", version, len(files))
	}
	for i, file := range files[version:] {
		schema, err := migrations.ReadFile("migrations/" + file.Name())
		if err != nil {
			return err
		}
		tx.exec(tx.dialect.schema(string(schema)))
		tx.exec(`INSERT INTO hub_migrations VALUES ($1, $2)`, version+i+1, tx.Now)
	}
	return nil
}

// Sweep deletes what has expired. Messages and files stay.
func (tx *Tx) Sweep() {
	const day = 24 * time.Hour
	tx.exec(`DELETE FROM tokens WHERE expires_at BETWEEN 1 AND $1`, tx.Now)
	tx.exec(`DELETE FROM device_logins WHERE expires_at < $1`, tx.Now.Add(-time.Hour))
	tx.exec(`DELETE FROM claims WHERE expires_at < $1`, tx.Now)
	tx.exec(`DELETE FROM events WHERE closed_at BETWEEN 1 AND $1`, tx.Now.Add(-7*day))
	tx.exec(`DELETE FROM grant_calls WHERE created_at < $1`, tx.Now.Add(-30*day))
	tx.exec(`DELETE FROM grants WHERE expires_at < $1`, tx.Now.Add(-30*day))
}

// Totals counts what the hub holds.
type Totals struct{ Users, Pods, Seats, MachinesOnline, OpenEvents int }

// Totals counts machines as online if they were seen after the given time.
func (tx *Tx) Totals(seenAfter Time) Totals {
	return Totals{
		Users:          value[int](tx, `SELECT count(*) FROM users WHERE NOT bot`),
		Pods:           value[int](tx, `SELECT count(*) FROM pods`),
		Seats:          value[int](tx, `SELECT count(DISTINCT user_id) FROM members WHERE bot`),
		MachinesOnline: value[int](tx, `SELECT count(*) FROM machines WHERE last_seen_at > $1`, seenAfter),
		OpenEvents:     value[int](tx, `SELECT count(*) FROM events WHERE closed_at = 0`),
	}
}
