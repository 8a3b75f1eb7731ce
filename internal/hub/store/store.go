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
	"syscall"

	"github.com/usher/usher/internal/hub/fair"
)

// ErrFull means that the database has no room for a write.
var ErrFull = errors.New("the disk is full")

// NoSpace reports whether a system call failed for lack of room on a disk.
func NoSpace(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// A Store is an open database. It is safe for concurrent use.
type Store struct {
	db      backend
	name    string      // for messages; a URL may hold a password
	writers *fair.Queue // by scope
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
	open(ctx context.Context) error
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

// Open opens a SQLite file, which it creates if need be, or a postgres:// URL.
// It changes no table, as a hub of another version may be using them.
func Open(ctx context.Context, source string, log *slog.Logger) (*Store, error) {
	s := &Store{name: source}
	switch scheme, _, isURL := strings.Cut(source, "://"); {
	case IsURL(source):
		s.name = "on PostgreSQL"
		s.db = &postgresDB{url: source, watches: &s.watches, log: log}
	case isURL:
		return nil, fmt.Errorf("a %s:// database is not supported; give a file's path or a postgres:// URL", scheme)
	default:
		s.db = &sqliteDB{path: source, journal: "wal"}
	}
	if err := s.open(ctx); err != nil {
		return nil, fmt.Errorf("open the database %s: %w", s.name, err)
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) error {
	s.writers = fair.NewQueue(1)
	if err := s.db.open(ctx); err != nil {
		return s.nameFullDisk(err)
	}
	if _, err := s.version(ctx); err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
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
	// Queue here, so that those who wait for one scope hold no connection.
	return s.writers.Do(ctx, scope, func() error { return s.run(ctx, modeWrite, scope, fn) })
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
	return s.nameFullDisk(err)
}

func (s *Store) nameFullDisk(err error) error {
	if err != nil && !errors.Is(err, ErrFull) && s.db.full(err) {
		return fmt.Errorf("%w; make room on it: %w", ErrFull, err)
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
