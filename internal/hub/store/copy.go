package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// tables lists each table after those that it refers to.
var tables = [...]string{
	"users", "tokens", "device_logins", "pods", "agent_names", "machines", "seat_reports", "agents", "members",
	"messages", "reactions", "claims", "events", "memories", "files", "connections", "grants", "grant_calls",
}

// CopyTo copies one snapshot of everything into an empty store, of either
// kind. The source may be in use.
func (s *Store) CopyTo(ctx context.Context, target *Store) error {
	return s.Read(ctx, func(from *Tx) error {
		return target.Write(ctx, Directory, func(to *Tx) error {
			if value[int](to, `SELECT count(*) FROM users`) > 0 {
				return errors.New("the database has accounts already; give an empty one")
			}
			for _, table := range tables {
				if err := copyTable(from, to, table); err != nil {
					return fmt.Errorf("copy the %s: %w", table, err)
				}
			}
			if restart := to.dialect.restart; restart != nil {
				to.exec(restart("messages", "id"))
				to.exec(restart("events", "seq"))
			}
			return nil
		})
	})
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
