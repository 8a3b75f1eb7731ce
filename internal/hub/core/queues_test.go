package core

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

func TestAPeerWithManyLoginsIsNotAheadOfOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := New(nil, Config{})
		occupy := func(until <-chan struct{}) {
			_ = h.queues.hashes.Do(context.Background(), everyone, func() error { <-until; return nil })
		}
		start := make(chan struct{})
		go occupy(start)
		go occupy(t.Context().Done()) // which leaves one slot, and so a certain order
		synctest.Wait()

		const greedy, other = "192.0.2.1:1", "192.0.2.2:1"
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		finished := make(chan string, 6)
		var logins sync.WaitGroup
		for _, peer := range append(slices.Repeat([]string{greedy}, 5), other) {
			logins.Go(func() {
				if _, err := h.hashPassword(ctx, peer, "made-up"); err == nil {
					finished <- peer
				}
			})
			synctest.Wait()
		}
		close(start)
		// One of slack, as two hashes may report in either order.
		if first := []string{<-finished, <-finished, <-finished}; !slices.Contains(first, other) {
			t.Errorf("the first to finish were %v", first)
		}
		cancel()
		logins.Wait()
	})
}
