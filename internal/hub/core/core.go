// Package core holds the hub's rules: who may do what, and what follows from
// it. The API and the console are two ways of calling it, so neither can allow
// what the other refuses.
package core

import (
	"context"
	"net/http"
	"sync"
	"time"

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
	config    Config
	store     *store.Store
	attempts  limiter
	hashing   chan struct{} // bounds the memory that passwords take
	transfers chan struct{}
	draining  chan struct{}
	drain     sync.Once
}

// New returns a hub on an open store.
func New(s *store.Store, config Config) *Hub {
	if config.Lease == 0 {
		config.Lease = 90 * time.Second
	}
	return &Hub{config: config, store: s, hashing: make(chan struct{}, 2), transfers: make(chan struct{}, 4), draining: make(chan struct{})}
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
func (h *Hub) Hold(ctx context.Context, wait time.Duration, topics []string, check func() (done bool, again store.Time, err error)) error {
	changed, stop := h.store.Watch(topics...)
	defer stop()
	deadline := time.NewTimer(wait)
	defer deadline.Stop()
	for {
		done, again, err := check()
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

func acquire(ctx context.Context, places chan struct{}) (release func(), err error) {
	select {
	case places <- struct{}{}:
		return func() { <-places }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
