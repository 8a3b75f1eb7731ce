package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"
)

// The nth file, in order of name, takes the tables to version n.
//
//go:embed migrations/*.sql
var migrations embed.FS

func migrationFiles() []fs.DirEntry {
	files, _ := migrations.ReadDir("migrations") // it is embedded
	return files
}

func latestVersion() int { return len(migrationFiles()) }

// version returns the version of the tables, which is 0 if there are none. It
// refuses those that this usher cannot read.
func (tx *Tx) version() int {
	tables := column[string](tx, tx.dialect.listTables)
	if len(tables) == 0 {
		return 0
	}
	if !slices.Contains(tables, "hub_migrations") {
		tx.fail(errors.New("it holds tables that are not a hub's; give an empty database or a new file"))
	}
	version := value[int](tx, `SELECT coalesce(max(version), 0) FROM hub_migrations`)
	if version > latestVersion() {
		tx.fail(fmt.Errorf("its format is version %d, and this usher knows up to %d; upgrade usher", version, latestVersion()))
	}
	return version
}

func (s *Store) version(ctx context.Context) (version int, err error) {
	err = s.Read(ctx, func(tx *Tx) error {
		version = tx.version()
		return nil
	})
	return version, err
}

// Migrate brings the tables up to date. It is for a starting hub alone. When
// there is nothing to do it writes nothing, so a hub can start on a full disk.
func (s *Store) Migrate(ctx context.Context) error {
	version, err := s.version(ctx)
	if err == nil && version < latestVersion() {
		err = s.Write(ctx, Directory, func(tx *Tx) error { return tx.migrateTo(latestVersion()) })
	}
	if err != nil {
		return fmt.Errorf("set up the database %s: %w", s.name, err)
	}
	return nil
}

// RequireLatest refuses tables that Migrate would change.
func (s *Store) RequireLatest(ctx context.Context) error {
	version, err := s.version(ctx)
	if err == nil && version < latestVersion() {
		return fmt.Errorf("the database %s has format version %d, and this usher needs %d; check --db, or start `usher hub` on it first", s.name, version, latestVersion())
	}
	return err
}

func (tx *Tx) migrateTo(target int) error {
	version := tx.version()
	tx.exec(`CREATE TABLE IF NOT EXISTS hub_migrations (version BIGINT PRIMARY KEY, applied_at BIGINT NOT NULL)`)
	for ; version < target; version++ {
		schema, err := migrations.ReadFile("migrations/" + migrationFiles()[version].Name())
		if err != nil {
			return err
		}
		tx.exec(tx.dialect.schema(string(schema)))
		tx.exec(`INSERT INTO hub_migrations VALUES ($1, $2)`, version+1, tx.Now)
	}
	return nil
}

// DiffDays is how long a turn's patches are kept. Its summary stays.
const DiffDays = 90

// Sweep deletes what has expired. Messages and files stay.
func (tx *Tx) Sweep() {
	const day = 24 * time.Hour
	tx.exec(`DELETE FROM tokens WHERE expires_at BETWEEN 1 AND $1`, tx.Now)
	tx.exec(`DELETE FROM device_logins WHERE expires_at < $1`, tx.Now.Add(-time.Hour))
	tx.exec(`DELETE FROM claims WHERE expires_at < $1`, tx.Now)
	tx.exec(`DELETE FROM events WHERE closed_at BETWEEN 1 AND $1`, tx.Now.Add(-7*day))
	tx.exec(`DELETE FROM turns WHERE after_id = 0 AND id NOT IN (SELECT id FROM events)`)
	tx.exec(`DELETE FROM diffs WHERE created_at < $1`, tx.Now.Add(-DiffDays*day))
	tx.exec(`DELETE FROM submissions WHERE created_at < $1`, tx.Now.Add(-30*day))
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
