// Package backoff paces retries.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Delay returns the wait after that many failures in a row: first, doubling up
// to longest, plus up to a fifth so that many callers do not return together.
func Delay(failures int, first, longest time.Duration) time.Duration {
	delay := min(first<<min(max(failures-1, 0), 16), longest)
	return delay + rand.N(delay/5+1)
}

// Sleep waits, and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err() == nil
}
