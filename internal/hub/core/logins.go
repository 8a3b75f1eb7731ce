package core

import (
	"context"
	"slices"

	"github.com/usher/usher/internal/hub/store"
)

// A Login is one act of signing in, with all tokens that renewing it has made.
type Login struct {
	ID       string
	Label    string
	Browser  bool
	Current  bool // it is the caller's own
	Since    store.Time
	Machines []string // the labels of those that it registered
}

// ByLink reports whether the login began with a one-time link.
func (l Login) ByLink() bool { return l.Browser && l.Label == linkLabel }

func personTokens(tx *store.Tx, userID string) []store.Token {
	return slices.Concat(tx.Tokens(store.SessionToken, userID), tx.Tokens(store.LoginToken, userID))
}

// Logins returns the caller's browsers and then their command lines, newest first.
func (h *Hub) Logins(ctx context.Context, c Caller) ([]Login, error) {
	return read(ctx, h, func(tx *store.Tx) (list []Login, err error) {
		machines := tx.Machines(c.User.ID)
		for _, t := range personTokens(tx, c.User.ID) {
			if i := slices.IndexFunc(list, func(l Login) bool { return l.ID == t.Login() }); i >= 0 {
				list[i].Since = t.Created
				continue
			}
			l := Login{ID: t.Login(), Label: t.Label, Browser: t.Kind == store.SessionToken, Current: t.Login() == c.Token.Login(), Since: t.Created}
			for _, m := range machines {
				if m.LoginID == l.ID {
					l.Machines = append(l.Machines, m.Label())
				}
			}
			list = append(list, l)
		}
		return list, nil
	})
}

// Refresh returns a new token for the API, which ends with the caller's login.
func (h *Hub) Refresh(ctx context.Context, c Caller) (string, error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (string, error) {
		secret, _ := mint(tx, store.Token{Kind: store.LoginToken, Subject: c.User.ID, Label: c.Token.Label, Origin: c.Token.Login()}, SessionLife)
		return secret, nil
	})
}

// SignOut ends one of the caller's logins, and all that came from it.
func (h *Hub) SignOut(ctx context.Context, c Caller, loginID string) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		if !endLogin(tx, c.User.ID, loginID) {
			return notFound("Login")
		}
		tx.DeleteAgentTokensFrom(loginID)
		for _, m := range tx.Machines(c.User.ID) {
			if m.LoginID == loginID {
				removeMachine(tx, m.ID)
			}
		}
		return nil
	})
}

// endLogin revokes a login's own tokens, and reports whether it had any.
func endLogin(tx *store.Tx, userID, loginID string) (ended bool) {
	for _, t := range personTokens(tx, userID) {
		if t.Login() == loginID {
			ended = tx.DeleteToken(userID, t.ID)
		}
	}
	return ended
}

// endSeatAccess removes a person's machines, and revokes their agents' tokens.
func endSeatAccess(tx *store.Tx, userID string) {
	for _, m := range tx.Machines(userID) {
		removeMachine(tx, m.ID)
	}
	for _, a := range tx.AgentsOwnedBy(userID) {
		unplace(tx, &a)
		tx.DeleteTokens(store.AgentToken, a.ID)
	}
}
