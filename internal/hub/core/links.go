package core

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/usher/usher/internal/hub/store"
)

// linkLabel marks a session that began with a one-time link.
const linkLabel = "link"

// NewSetup returns a one-time token that makes the first admin, or "" if there
// is one. Like NewLink and Owner it takes no caller: it is for a process that
// has the database itself.
func (h *Hub) NewSetup(ctx context.Context) (string, error) {
	return write(ctx, h, store.Directory, func(tx *store.Tx) (secret string, err error) {
		if tx.FirstAdmin() == nil {
			secret, _ = mint(tx, store.Token{Kind: store.SetupToken}, day)
		}
		return secret, nil
	})
}

// NewLink returns a one-time token that signs a person in to the console.
// An empty name means the first admin.
func (h *Hub) NewLink(ctx context.Context, name string) (string, error) {
	return write(ctx, h, store.Directory, func(tx *store.Tx) (string, error) {
		u := tx.FirstAdmin()
		if name != "" {
			u = tx.Person(name)
		}
		if u == nil {
			return "", noAccount(name)
		}
		secret, _ := mint(tx, store.Token{Kind: store.LinkToken, Subject: u.ID}, day)
		return secret, nil
	})
}

func noAccount(name string) error { return fmt.Errorf("the hub has no account named %q", name) }

// Owner returns the first admin. If there is none it makes one, without a
// password, under the first of the names that is valid and free.
func (h *Hub) Owner(ctx context.Context, names ...string) (Caller, error) {
	return write(ctx, h, store.Directory, func(tx *store.Tx) (Caller, error) {
		if u := tx.FirstAdmin(); u != nil {
			return Caller{User: *u, local: true}, nil
		}
		for _, name := range names {
			// An agent CLI's name is left for its seat.
			forSeat := tx.AgentByHandle(strings.ToLower(name)) != nil || slices.Contains([]string{"claude", "codex", "pi", "stub"}, strings.ToLower(name))
			if checkUsername(name) == nil && tx.Person(name) == nil && !forSeat {
				u := store.User{ID: store.NewID(), Name: name, Admin: true}
				tx.PutUser(u)
				return Caller{User: u, local: true}, nil
			}
		}
		return Caller{}, fmt.Errorf("the hub has no admin, and the names %q are taken; run `usher hub link` to make one", names)
	})
}

// FollowLink spends a link's token, and returns that of a session.
func (h *Hub) FollowLink(ctx context.Context, secret string) (string, error) {
	return write(ctx, h, store.Directory, func(tx *store.Tx) (string, error) {
		link := tx.Token(store.LinkToken, digest(secret))
		if link == nil {
			return "", spentLink()
		}
		tx.DeleteToken(link.Subject, link.ID)
		session, _ := mint(tx, store.Token{Kind: store.SessionToken, Subject: link.Subject, Label: linkLabel}, SessionLife)
		return session, nil
	})
}

// CheckSetup says whether a setup token would work, without spending it.
func (h *Hub) CheckSetup(ctx context.Context, secret string) error {
	return h.store.Read(ctx, func(tx *store.Tx) error { return checkSetup(tx, secret) })
}

// checkSetup counts every setup token as spent once there is an admin, however
// that came about: a restore leaves the empty hub's tokens in place.
func checkSetup(tx *store.Tx, secret string) error {
	if tx.Token(store.SetupToken, digest(secret)) == nil || tx.FirstAdmin() != nil {
		return spentLink()
	}
	return nil
}

func spentLink() *Refusal {
	return refuse(http.StatusGone, "link_spent", "This link has been used or has expired; run `usher hub link` on the hub's machine for a new one")
}
