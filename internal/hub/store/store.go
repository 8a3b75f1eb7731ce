// Package store keeps the hub's data in SQLite or PostgreSQL, and tells those
// who wait when it has changed. It knows nothing of who may do what.
//
// All access is through a transaction, whose methods return no errors. The
// first failure makes the later calls find and change nothing, rolls the
// transaction back, and is returned in place of the function's own result.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
)

// ErrFull means that the database has no room for a write.
var ErrFull = errors.New("the database's disk is full")

// A Store is an open database. It is safe for concurrent use.
type Store struct {
	db      backend
	watches watches
}

// A mode says what a transaction may do.
type mode int

const (
	modeRead mode = iota
	modeWrite
	modeLease
)

// A backend is what differs between the two databases.
type backend interface {
	begin(ctx context.Context, m mode, scope string) (session, error)
	dialect() dialect
	// full reports whether err means that the disk is full.
	full(err error) bool
	// conflict reports whether running the transaction again may cure err.
	conflict(err error) bool
	close() error
}

// A session is one open transaction.
type session interface {
	query(query string, args []any) (*sql.Rows, error)
	exec(query string, args []any) (sql.Result, error)
	// commit also tells other hub processes of the topics.
	commit(topics []string) error
	// end rolls back what was not committed.
	end()
}

// A dialect holds the pieces of SQL that the databases do not share.
type dialect struct {
	schema     func(string) string
	listTables string
	skipLocked string
	// restart moves a table's generator of ids past the rows copied into it.
	restart func(table, column string) string
}

// IsURL reports whether source names a PostgreSQL database rather than a file.
func IsURL(source string) bool {
	return strings.HasPrefix(source, "postgres://") || strings.HasPrefix(source, "postgresql://")
}

// Open opens a SQLite file, which it creates if need be, or a postgres:// URL,
// and brings the tables up to date.
func Open(ctx context.Context, source string, log *slog.Logger) (*Store, error) {
	s := new(Store)
	var err error
	switch scheme, _, isURL := strings.Cut(source, "://"); {
	case IsURL(source):
		s.db, err = openPostgres(ctx, source, &s.watches, log)
		source = "on PostgreSQL" // the URL may hold a password
	case isURL:
		return nil, fmt.Errorf("a %s:// database is not supported; give a file's path or a postgres:// URL", scheme)
	default:
		s.db, err = openSQLite(ctx, source)
	}
	if err == nil {
		if err = s.Write(ctx, Directory, migrate); err != nil {
			_ = s.db.close() // the first error is the news
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the database %s: %w", source, err)
	}
	return s, nil
}

// Close waits for the open transactions, and closes the database.
func (s *Store) Close() error { return s.db.close() }

// Directory is the scope of writes to accounts, pods, seats and grants.
const Directory = "directory"

// Read runs fn on one snapshot of the data.
func (s *Store) Read(ctx context.Context, fn func(*Tx) error) error {
	return s.run(ctx, modeRead, "", fn)
}

// Write runs fn and, unless it fails, has its changes on disk before it
// returns. Writes of one scope take turns, across all hub processes, so each
// can act on what it has read. fn may be run more than once.
func (s *Store) Write(ctx context.Context, scope string, fn func(*Tx) error) error {
	return s.run(ctx, modeWrite, scope, fn)
}

// Lease is Write for changes that a power cut may undo at no loss, such as
// leases and heartbeats. They survive the death of the process, but it does not
// wait for the disk, and it locks only the rows that fn changes.
func (s *Store) Lease(ctx context.Context, fn func(*Tx) error) error {
	return s.run(ctx, modeLease, "", fn)
}

func (s *Store) run(ctx context.Context, m mode, scope string, fn func(*Tx) error) error {
	const attempts = 3
	err := s.attempt(ctx, m, scope, fn)
	for n := 1; n < attempts && s.db.conflict(err); n++ {
		err = s.attempt(ctx, m, scope, fn)
	}
	if s.db.full(err) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

func (s *Store) attempt(ctx context.Context, m mode, scope string, fn func(*Tx) error) error {
	session, err := s.db.begin(ctx, m, scope)
	if err != nil {
		return err
	}
	defer session.end()
	tx := &Tx{Now: Now(), session: session, dialect: s.db.dialect(), topics: make(map[string]bool)}
	if err := fn(tx); tx.err != nil {
		return tx.err
	} else if err != nil || m == modeRead {
		return err
	}
	topics := slices.Collect(maps.Keys(tx.topics))
	if err := session.commit(topics); err != nil {
		return err
	}
	s.watches.wake(topics...)
	return nil
}
