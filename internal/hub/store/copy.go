package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// tables lists each table after those that it refers to.
var tables = [...]string{
	"users", "tokens", "device_logins", "pods", "agent_names", "machines", "seat_reports", "agents", "members",
	"messages", "reactions", "claims", "events", "memories", "files", "connections", "grants", "grant_calls",
	"own_reports", "mentions", "removals", "submissions", "turns", "diffs",
}

// Backup copies one snapshot of everything into a new SQLite file.
func (s *Store) Backup(ctx context.Context, file string) error {
	// No write-ahead log: SQLite moves that into the file as it closes, and
	// reports no error if the disk fills meanwhile.
	target := &Store{name: file, db: &sqliteDB{path: file, journal: "memory"}}
	if err := target.open(ctx); err != nil {
		return err
	}
	return errors.Join(s.CopyTo(ctx, target), target.Close())
}

// CopyTo copies one snapshot of everything into an empty store, of either
// kind. The source may be in use. The copy has the source's format version.
func (s *Store) CopyTo(ctx context.Context, target *Store) error {
	return s.Read(ctx, func(from *Tx) error {
		version := from.version()
		if version == 0 {
			return fmt.Errorf("the database %s holds no hub's data", s.name)
		}
		return target.Write(ctx, Directory, func(to *Tx) error {
			if err := prepareCopy(to, version); err != nil {
				return err
			}
			return copyTables(from, to)
		})
	})
}

// prepareCopy makes the tables if there are none, and never migrates any.
func prepareCopy(to *Tx, version int) error {
	switch present := to.version(); {
	case present == 0:
		return to.migrateTo(version)
	case value[int](to, `SELECT count(*) FROM users`) > 0:
		return errors.New("the database has accounts already; give an empty one")
	case present != version:
		return fmt.Errorf("the database has format version %d, and the backup %d; give one that no hub has started on", present, version)
	}
	return nil
}

func copyTables(from, to *Tx) error {
	present := column[string](from, from.dialect.listTables)
	if from.err != nil {
		return from.err
	}
	for _, table := range tables {
		if !slices.Contains(present, table) { // a later version adds it
			continue
		}
		if err := copyTable(from, to, table); err != nil {
			return fmt.Errorf("copy the %s: %w", table, err)
		}
	}
	if restart := to.dialect.restart; restart != nil {
		to.exec(restart("messages", "id"))
		to.exec(restart("events", "seq"))
	}
	return nil
}

// copyTable holds one row at a time, as a row may be a whole file.
func copyTable(from, to *Tx, table string) error {
	rows, err := from.session.query("SELECT * FROM "+table, nil)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	var names, marks []string
	var fields []any
	for i, c := range columns {
		names, marks = append(names, c.Name()), append(marks, fmt.Sprintf("$%d", i+1))
		switch c.DatabaseTypeName() {
		case "BOOL", "BOOLEAN":
			fields = append(fields, new(bool))
		case "TEXT":
			fields = append(fields, new(string))
		case "BYTEA", "BLOB":
			fields = append(fields, new(blob))
		default:
			fields = append(fields, new(int64))
		}
	}
	insert := fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", table, strings.Join(names, ", "), strings.Join(marks, ", "))
	for to.err == nil && rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		to.exec(insert, fields...)
	}
	return rows.Err()
}
