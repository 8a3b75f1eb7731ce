package core

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/hub/store"
)

const day = 24 * time.Hour

// SessionLife is how long a login lasts.
const SessionLife = 7 * day

// A Caller is whoever holds a token.
type Caller struct {
	Token   store.Token
	User    store.User    // a person, or an agent's face; empty for a daemon
	Agent   store.Agent   // for an agent's token
	Machine store.Machine // for a daemon's token

	local bool   // it has the database itself, and so needs no token
	once  string // see Once
}

// personID returns the id of the calling person, or of the calling agent's owner.
func (c Caller) personID() string { return cmp.Or(c.Agent.OwnerID, c.User.ID) }

// Authenticate returns the holder of a token, which must be of that kind.
func (h *Hub) Authenticate(ctx context.Context, kind store.TokenKind, secret string) (Caller, error) {
	if secret == "" {
		return Caller{}, unauthorized(kind, secret)
	}
	return read(ctx, h, func(tx *store.Tx) (c Caller, err error) {
		token := tx.Token(kind, digest(secret))
		if token == nil {
			return c, unauthorized(kind, secret)
		}
		c.Token = *token
		var ok bool
		switch kind {
		case store.AgentToken:
			c.Agent, ok = found(tx.Agent(token.Subject))
			c.User = store.User{ID: c.Agent.ID, Name: c.Agent.DisplayName, Bot: true}
		case store.DaemonToken:
			c.Machine, ok = found(tx.Machine(token.Subject))
		default:
			c.User, ok = found(tx.User(token.Subject))
		}
		if !ok {
			return Caller{}, unauthorized(kind, secret)
		}
		return c, nil
	})
}

func found[T any](p *T) (v T, ok bool) {
	if p != nil {
		v = *p
	}
	return v, p != nil
}

// unauthorized uses Commonly's exact words, as its clients act on them.
func unauthorized(kind store.TokenKind, secret string) *Refusal {
	missing, invalid := "No token, authorization denied", "Token is not valid"
	switch {
	case kind == store.AgentToken:
		missing, invalid = "Missing agent token", "Invalid agent token"
	case kind == store.DaemonToken:
		missing, invalid = "Missing daemon token", "Daemon token revoked or unknown"
	case strings.HasPrefix(secret, "cm_"):
		invalid = "Invalid API token"
	}
	if secret == "" {
		invalid = missing
	}
	return &Refusal{Status: http.StatusUnauthorized, Message: invalid}
}

// AgentTokenPrefix starts every agent's token.
const AgentTokenPrefix = "cm_agent_"

// linkLength is that of the secrets that go in links, which should be short.
const linkLength = 32

// mint makes a token, and returns its secret.
func mint(tx *store.Tx, t store.Token, life time.Duration) (string, store.Token) {
	secret := newSecret()
	switch t.Kind {
	case store.AgentToken:
		secret = AgentTokenPrefix + secret
	case store.DaemonToken:
		secret = "cm_daemon_" + secret
	case store.LoginToken:
		secret = "cm_" + secret
	default:
		secret = secret[:linkLength]
	}
	return secret, keep(tx, t, secret, life)
}

// keep stores a secret's hash. A life of zero has no end. When a subject has
// too many tokens, the one nearest its end gives way.
func keep(tx *store.Tx, t store.Token, secret string, life time.Duration) store.Token {
	const perSubject = 200
	t.ID, t.Hash, t.Created = store.NewID(), digest(secret), tx.Now
	if life > 0 {
		t.Expires = tx.Now.Add(life)
	}
	if older := tx.Tokens(t.Kind, t.Subject); len(older) >= perSubject {
		slices.Reverse(older)
		tx.DeleteToken(t.Subject, slices.MinFunc(older, func(a, b store.Token) int {
			return cmp.Compare(cmp.Or(a.Expires, math.MaxInt64), cmp.Or(b.Expires, math.MaxInt64))
		}).ID)
	}
	tx.AddToken(t)
	return t
}

func newSecret() string {
	var secret [32]byte
	rand.Read(secret[:])
	return hex.EncodeToString(secret[:])
}

// digest needs no salt and no stretching, as secrets are long and random.
func digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
