package core

import (
	"context"

	"github.com/usher/usher/internal/hub/store"
)

// LockOut ends every way in that a person has: their password, logins and
// machines, their agents' tokens, their grants, and the invites that they may
// hold. What they wrote stays. Like NewLink, which lets them back in, it is
// for a process that has the database itself.
func (h *Hub) LockOut(ctx context.Context, name string) error {
	return h.store.Write(ctx, store.Directory, func(tx *store.Tx) error {
		u := tx.Person(name)
		if u == nil {
			return noAccount(name)
		}
		u.Password = ""
		tx.PutUser(*u)
		for _, kind := range []store.TokenKind{store.LoginToken, store.SessionToken, store.LinkToken} {
			tx.DeleteTokens(kind, u.ID)
		}
		tx.DeleteDeviceLogins(u.ID)
		endSeatAccess(tx, u.ID)
		for _, p := range tx.PodsOf(u.ID) {
			withdraw(tx, p.ID, u.ID, true)
		}
		return nil
	})
}
