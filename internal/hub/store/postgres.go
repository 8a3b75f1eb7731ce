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

	"github.com/usher/usher/internal/sys/panics"
)

const (
	postgresConns = 16
	channel       = "usher_hub"
)

type postgresDB struct {
	url     string
	watches *watches
	log     *slog.Logger

	config *pgx.ConnConfig
	db     *sql.DB
	origin string // tells this process's notifications from the others'
	stop   context.CancelFunc
	done   chan struct{}
}

func (p *postgresDB) open(ctx context.Context) (err error) {
	if p.config, err = pgx.ParseConfig(p.url); err != nil {
		return err
	}
	if p.config.ConnectTimeout == 0 {
		p.config.ConnectTimeout = 10 * time.Second
	}
	conn, err := listen(ctx, p.config)
	if err != nil {
		return err
	}
	p.db = stdlib.OpenDB(*p.config, stdlib.OptionAfterConnect(limitIdleTransactions))
	p.db.SetMaxOpenConns(postgresConns)
	p.db.SetMaxIdleConns(postgresConns)
	p.db.SetConnMaxIdleTime(time.Minute) // behind a pooler, others may be waiting for it
	p.origin, p.done = NewID(), make(chan struct{})
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	go p.relay(ctx, conn)
	return nil
}

// limitIdleTransactions frees the locks of a hub that freezes or loses its
// network. It is a statement, as PgBouncer refuses the start-up parameter.
func limitIdleTransactions(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `SET idle_in_transaction_session_timeout = '60s'`)
	return err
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
func (p *postgresDB) relay(ctx context.Context, conn *pgx.Conn) {
	defer close(p.done)
	for {
		err := p.receive(ctx, conn)
		_ = conn.Close(ctx) // it is broken, or no longer wanted
		for pause := 100 * time.Millisecond; err != nil; pause = min(2*pause, 5*time.Second) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			p.log.Warn("reconnecting to PostgreSQL", "error", err)
			err = panics.Catch(func() (err error) {
				conn, err = listen(ctx, p.config)
				return err
			})
		}
		p.watches.wakeAll() // anything may have changed meanwhile
	}
}

// receive wakes watchers until the connection fails.
func (p *postgresDB) receive(ctx context.Context, conn *pgx.Conn) (err error) {
	defer panics.Recover(func(bug *panics.Error) { err = fmt.Errorf("%w\n%s", bug, bug.Stack) })
	for {
		note, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		if origin, topics, _ := strings.Cut(note.Payload, " "); origin != p.origin {
			p.watches.wake(strings.Fields(topics)...)
		}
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
