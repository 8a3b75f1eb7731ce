package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/sys/rawjson"
)

const (
	// refreshMargin is how long before its end a token is replaced.
	refreshMargin = 2 * time.Minute
	// refreshPause is the least time between refreshes that the sandbox asks for.
	refreshPause = 10 * time.Second
	// maxKnownTokens bounds the old tokens that are still redacted from replies.
	maxKnownTokens = 12
	// standInLifetime is how long the agent is told that a stand-in lasts. It
	// then asks for a refresh only after a 401, and usher minds the real expiry.
	standInLifetime = 365 * 24 * time.Hour
)

// A login is a subscription's OAuth tokens, in the agent's own file outside.
// That file is the only copy. A refresh token works once, so the file is read
// anew for each request, and the new tokens go straight back into it.
type login struct {
	loginFile
	issuer issuer
	signIn string // the command that makes a new login

	// standIns is what the agent holds. addLogin fills in what is empty.
	standIns tokens

	known     atomic.Pointer[[]string]
	mu        sync.Mutex
	lastUsed  string // the access token that went out last
	rejected  string // one that a provider answered with 401
	refreshed time.Time
	unsaved   *renewal
	closed    bool
}

type tokens struct {
	access, refresh, id string
	scopes              []string
	expires             time.Time // zero if unknown
}

func (t tokens) goodFor(d time.Duration) bool { return t.expires.IsZero() || time.Until(t.expires) > d }

// addLogin returns the credential of a login, given its entry in the file, or
// nil if that holds no token. From then on usher answers the agent's requests
// to the token endpoint.
func (p *Profile) addLogin(l *login, entry rawjson.Object) *credential {
	held := l.tokensIn(entry)
	if held.access == "" {
		return nil
	}
	if l.standIns.access == "" {
		l.standIns.access = newStandIn(held.access)
	}
	l.standIns.refresh, l.standIns.scopes = cmp.Or(l.standIns.refresh, newStandIn("")), held.scopes
	l.remember(held.access, held.refresh, held.id)
	p.logins = append(p.logins, l)
	c := &credential{name: p.short(l.path), standIn: l.standIns.access, value: l.token, login: l}
	switch {
	case p.request.Unconfined: // usher does not see the agent ask for a refresh
		c.rejected = l.reject
	case l.issuer.url != "":
		p.addSecret(c, l.tokenEndpoint())
	}
	return c
}

// entryInside returns the login's entry for the agent's file inside: the
// stand-ins, and those members of the real entry that are named as harmless.
func (l *login) entryInside(entry rawjson.Object, harmless ...string) rawjson.Object {
	inside := entry.Only(harmless...)
	inside[l.access], inside[l.refresh] = rawjson.Encode(l.standIns.access), rawjson.Encode(l.standIns.refresh)
	if l.expires != "" {
		inside[l.expires] = rawjson.Encode(time.Now().Add(standInLifetime).UnixMilli())
	}
	if l.standIns.id != "" {
		inside[l.id] = rawjson.Encode(l.standIns.id)
	}
	return inside
}

// token returns an access token that is good now.
func (l *login) token(ctx context.Context) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held, err := l.current()
	if err != nil {
		return "", err
	}
	if !held.goodFor(refreshMargin) || held.access == l.rejected && time.Since(l.refreshed) >= refreshPause {
		fresh, err := l.renew(ctx, held.access)
		switch {
		case err == nil:
			held.access = fresh
		case !held.goodFor(0):
			return "", fmt.Errorf("the login in %s has expired and was not refreshed: %w; outside usher, run: %s", l.path, err, l.signIn)
		}
	}
	l.lastUsed = held.access
	return held.access, nil
}

func (l *login) reject(token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rejected = token
}

// replaceToken refreshes the login, after the provider rejected the token that
// went out last. If the file has another by now, that is tried first.
func (l *login) replaceToken(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	held, err := l.current()
	if err != nil || held.access != l.lastUsed || time.Since(l.refreshed) < refreshPause {
		return err
	}
	if _, err := l.renew(ctx, held.access); err != nil {
		return fmt.Errorf("the login in %s was not refreshed: %w; outside usher, run: %s", l.path, err, l.signIn)
	}
	return nil
}

// current returns the newest tokens, which are the file's unless a refresh
// could not be saved.
func (l *login) current() (tokens, error) {
	if l.closed {
		return tokens{}, net.ErrClosed
	}
	if l.save() != nil {
		return tokens{access: l.unsaved.Access}, nil //nolint:nilerr // close reports it, if it still fails then
	}
	_, held, err := l.read()
	if err != nil {
		return tokens{}, fmt.Errorf("%w; outside usher, run: %s", err, l.signIn)
	}
	l.remember(held.access, held.refresh, held.id)
	return held, nil
}

// renew returns the access token that takes the place of old.
func (l *login) renew(ctx context.Context, old string) (string, error) {
	if l.unsaved != nil {
		return "", errors.New("the last refresh could not be saved")
	}
	unlock, err := lockByDirectory(ctx, l.lock)
	if err != nil {
		return "", err
	}
	defer unlock()
	file, held, err := l.read()
	if err != nil || held.access != old { // the last holder of the lock did it
		return held.access, err
	}
	// Spend the refresh token only if its successor can be saved.
	if err := l.write(file); err != nil {
		return "", err
	}
	// Once sent, the request is seen through, even if the agent hangs up.
	fresh, err := l.issuer.exchange(context.WithoutCancel(ctx), held)
	if err != nil {
		return "", err
	}
	l.remember(fresh.Access, fresh.Refresh, fresh.ID)
	l.unsaved, l.refreshed = fresh, time.Now()
	_ = l.save() // tried again at each request, and reported by close
	return fresh.Access, nil
}

func (l *login) save() error {
	if l.unsaved == nil {
		return nil
	}
	if err := l.store(l.unsaved); err != nil {
		return err
	}
	l.unsaved = nil
	return nil
}

// close waits for a refresh that is under way and lets no other start, since
// one cut short by the end of the process would lose the login.
func (l *login) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if err := l.save(); err != nil {
		return fmt.Errorf("the refreshed login was not saved: %w; outside usher, run: %s", err, l.signIn)
	}
	return nil
}

// remember adds to the tokens that no reply may show.
func (l *login) remember(values ...string) {
	known := slices.Clone(l.knownTokens())
	for _, value := range values {
		if value != "" && !slices.Contains(known, value) {
			known = append(known, value)
		}
	}
	known = known[max(0, len(known)-maxKnownTokens):]
	l.known.Store(&known)
}

// knownTokens takes no lock, so that no reply waits for a refresh.
func (l *login) knownTokens() []string {
	if known := l.known.Load(); known != nil {
		return *known
	}
	return nil
}
