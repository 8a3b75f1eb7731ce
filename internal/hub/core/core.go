// Package core holds the hub's rules: who may do what, and what follows from
// it. The API and the console are two ways of calling it, so neither can allow
// what the other refuses.
package core

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/usher/usher/internal/hub/fair"
	"github.com/usher/usher/internal/hub/store"
)

// Config holds the operator's choices.
type Config struct {
	OpenRegistration bool
	// URL is where users reach the hub, if that is not the address in their
	// requests: behind a proxy that ends TLS, for one.
	URL string
	// Lease is how long a delivered event waits for its acknowledgement or
	// renewal. Zero means 90 s, as Commonly's runner renews every 60.
	Lease time.Duration
}

// A Hub applies the rules to a store. It keeps no state that another process
// on the same database would need.
type Hub struct {
	config   Config
	store    *store.Store
	attempts limiter
	queues   queues
	draining chan struct{}
	drain    sync.Once
}

// queues bound the memory and the work of requests. A slot that is held while
// the hub waits for a client or an MCP server belongs to one caller. Slots that
// all share, under the key everyone, are held only while the hub itself works.
type queues struct {
	uploads, downloads *fair.Queue // by person
	calls              *fair.Queue // by agent
	checks             *fair.Queue // of held requests, by their token's subject
	logins             *fair.Queue // by peer
	hashes, wholeFiles *fair.Queue // shared
}

const everyone = ""

// New returns a hub on an open store.
func New(s *store.Store, config Config) *Hub {
	if config.Lease == 0 {
		config.Lease = 90 * time.Second
	}
	return &Hub{config: config, store: s, draining: make(chan struct{}), queues: queues{
		uploads: fair.NewQueue(16), downloads: fair.NewQueue(8), calls: fair.NewQueue(16), checks: fair.NewQueue(2),
		logins: fair.NewQueue(1), hashes: fair.NewQueue(2), wholeFiles: fair.NewQueue(4),
	}}
}

// OpenRegistration reports whether anyone may make an account.
func (h *Hub) OpenRegistration() bool { return h.config.OpenRegistration }

// URL returns the hub's address, for links in the reply to a request.
func (h *Hub) URL(r *http.Request) string {
	switch {
	case h.config.URL != "":
		return h.config.URL
	case r.TLS != nil:
		return "https://" + r.Host
	default:
		return "http://" + r.Host
	}
}

// Drain ends all held requests, now and from now on, so that a server can stop.
func (h *Hub) Drain() { h.drain.Do(func() { close(h.draining) }) }

// Hold calls check now, and again after each change to a topic, until it
// reports done or wait has passed. check may name a time at which things will
// change by themselves. Between calls, a held request costs nothing.
func (h *Hub) Hold(ctx context.Context, c Caller, wait time.Duration, topics []string, check func() (done bool, again store.Time, err error)) error {
	changed, stop := h.store.Watch(topics...)
	defer stop()
	deadline := time.NewTimer(wait)
	defer deadline.Stop()
	for {
		var done bool
		var again store.Time
		// One change wakes all of a caller's requests, which must not crowd the database.
		err := h.queues.checks.Do(ctx, c.Token.Subject, func() (err error) {
			done, again, err = check()
			return err
		})
		if done || err != nil || wait <= 0 {
			return err
		}
		var due <-chan time.Time
		if again != 0 {
			due = time.After(time.Until(again.UTC()) + time.Millisecond)
		}
		select {
		case <-changed:
		case <-due:
		case <-deadline.C:
			return nil
		case <-h.draining:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Totals counts what the hub holds.
func (h *Hub) Totals(ctx context.Context) (store.Totals, error) {
	return read(ctx, h, func(tx *store.Tx) (store.Totals, error) { return tx.Totals(tx.Now.Add(-OfflineAfter)), nil })
}
