package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	postgresConns = 16
	channel       = "usher_hub"
)

type postgresDB struct {
	db     *sql.DB
	origin string // tells this process's notifications from the others'
	stop   context.CancelFunc
	done   chan struct{}
}

func openPostgres(ctx context.Context, url string, w *watches, log *slog.Logger) (*postgresDB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	// A hub that freezes or loses its network must not keep its locks.
	config.RuntimeParams["idle_in_transaction_session_timeout"] = "60s"
	conn, err := listen(ctx, config)
	if err != nil {
		return nil, err
	}
	p := &postgresDB{db: stdlib.OpenDB(*config), origin: NewID(), done: make(chan struct{})}
	p.db.SetMaxOpenConns(postgresConns)
	p.db.SetMaxIdleConns(postgresConns)
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	go p.relay(ctx, conn, config, w, log)
	return p, nil
}

func listen(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Exec(ctx, "LISTEN "+channel); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}

// relay passes on the notifications of other hub processes.
func (p *postgresDB) relay(ctx context.Context, conn *pgx.Conn, config *pgx.ConnConfig, w *watches, log *slog.Logger) {
	defer close(p.done)
	for {
		note, err := conn.WaitForNotification(ctx)
		if err == nil {
			if origin, topics, _ := strings.Cut(note.Payload, " "); origin != p.origin {
				w.wake(strings.Fields(topics)...)
			}
			continue
		}
		_ = conn.Close(ctx) // it is broken, or no longer wanted
		for pause := 100 * time.Millisecond; err != nil; pause = min(2*pause, 5*time.Second) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			log.Warn("reconnecting to PostgreSQL", "error", err)
			conn, err = listen(ctx, config)
		}
		w.wakeAll() // anything may have changed meanwhile
	}
}

type postgresTx struct {
	ctx    context.Context
	tx     *sql.Tx
	origin string
}

func (p *postgresDB) begin(ctx context.Context, m mode, scope string) (session, error) {
	options := &sql.TxOptions{Isolation: sql.LevelReadCommitted}
	if m == modeRead {
		options = &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}
	}
	tx, err := p.db.BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	switch m {
	case modeWrite:
		_, err = tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`, channel+fmt.Sprintf("%x", scope))
	case modeLease:
		_, err = tx.ExecContext(ctx, `SET LOCAL synchronous_commit = off`)
	}
	if err != nil {
		_ = tx.Rollback() // the first error is the news
		return nil, err
	}
	return postgresTx{ctx, tx, p.origin}, nil
}

func (t postgresTx) query(query string, args []any) (*sql.Rows, error) {
	return t.tx.QueryContext(t.ctx, query, args...)
}

func (t postgresTx) exec(query string, args []any) (sql.Result, error) {
	return t.tx.ExecContext(t.ctx, query, args...)
}

func (t postgresTx) commit(topics []string) error {
	const perNote = 200 // a notification holds 8,000 bytes
	for some := range slices.Chunk(topics, perNote) {
		if _, err := t.tx.ExecContext(t.ctx, `SELECT pg_notify($1, $2)`, channel, t.origin+" "+strings.Join(some, " ")); err != nil {
			return err
		}
	}
	return t.tx.Commit()
}

func (t postgresTx) end() { _ = t.tx.Rollback() } // an error after a commit

func (*postgresDB) dialect() dialect {
	return dialect{
		schema:     func(schema string) string { return schema },
		listTables: `SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()`,
		skipLocked: " FOR UPDATE SKIP LOCKED",
		restart: func(table, column string) string {
			return fmt.Sprintf(`SELECT setval(pg_get_serial_sequence('%s', '%s'), max(%[2]s)) FROM %[1]s`, table, column)
		},
	}
}

func (*postgresDB) full(err error) bool     { return hasCode(err, "53100") }
func (*postgresDB) conflict(err error) bool { return hasCode(err, "40P01") } // a deadlock

func hasCode(err error, code string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == code
}

func (p *postgresDB) close() error {
	p.stop()
	<-p.done
	return p.db.Close()
}
