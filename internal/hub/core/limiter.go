package core

import (
	"maps"
	"net/http"
	"sync"
	"time"
)

// Attempts to log in or to register, in a minute.
const (
	attemptsPerAccount = 10
	attemptsPerAddress = 60
)

// A limiter counts attempts by key, for a minute from the first.
type limiter struct {
	mu      sync.Mutex
	windows map[string]*window
}

type window struct {
	used int
	ends time.Time
}

// take counts an attempt, or refuses it. refund takes it back, so that an
// attempt that succeeds need not count, while those under way still do.
func (l *limiter) take(key string, limit int) (refund func(), err error) {
	const maxKeys = 50_000
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if l.windows == nil {
		l.windows = make(map[string]*window)
	}
	w := l.windows[key]
	if w == nil && len(l.windows) >= maxKeys {
		maps.DeleteFunc(l.windows, func(_ string, w *window) bool { return now.After(w.ends) })
		if len(l.windows) >= maxKeys {
			return nil, tooMany(time.Minute)
		}
	}
	if w == nil || now.After(w.ends) {
		w = &window{ends: now.Add(time.Minute)}
		l.windows[key] = w
	}
	if w.used >= limit {
		return nil, tooMany(w.ends.Sub(now))
	}
	w.used++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		w.used--
	}, nil
}

func tooMany(wait time.Duration) *Refusal {
	wait = wait.Truncate(time.Second) + time.Second
	r := refuse(http.StatusTooManyRequests, "rate_limited", "Too many attempts; try again in %d seconds", wait/time.Second)
	r.RetryAfter = wait
	return r
}
