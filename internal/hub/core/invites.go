package core

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/usher/usher/internal/hub/store"
)

// InviteTerms limit an invite. It lasts a week unless they say otherwise.
type InviteTerms struct {
	Hours   int `json:"expiresInHours"`
	MaxUses int `json:"maxUses"`
}

// Invite returns a token with which its holder joins a pod, and makes an
// account first if they have none.
func (h *Hub) Invite(ctx context.Context, c Caller, podID string, terms InviteTerms) (secret string, token store.Token, err error) {
	const week, year = 7 * 24, 365 * 24
	if terms.Hours < 0 || terms.Hours > year {
		return "", token, Invalid("expiresInHours", "must be from 1 to %d", year)
	}
	if terms.MaxUses < 0 {
		return "", token, Invalid("maxUses", "must not be negative")
	}
	secret = c.derive("invite")[:linkLength]
	err = h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		if _, err := memberPod(tx, c, podID); err != nil {
			return err
		}
		invite := store.Token{Kind: store.InviteToken, Subject: podID, UsesLeft: terms.MaxUses, Origin: c.User.ID}
		token = keep(tx, invite, secret, time.Duration(cmp.Or(terms.Hours, week))*time.Hour)
		return nil
	})
	return secret, token, err
}

// An Invitation describes a live invite.
type Invitation struct {
	store.Token
	Maker     string // a name; empty if it is not known
	Revocable bool   // by the caller
}

// Invitations returns a pod's to its members, newest first.
func (h *Hub) Invitations(ctx context.Context, c Caller, podID string) ([]Invitation, error) {
	return read(ctx, h, func(tx *store.Tx) ([]Invitation, error) { return invitations(tx, c, podID) })
}

func invitations(tx *store.Tx, c Caller, podID string) (list []Invitation, err error) {
	p, err := memberPod(tx, c, podID)
	if err != nil {
		return nil, err
	}
	for _, t := range tx.Tokens(store.InviteToken, podID) {
		maker, _ := found(tx.User(t.Origin))
		list = append(list, Invitation{t, maker.Name, t.Origin == c.User.ID || c.Runs(p)})
	}
	return list, nil
}

// RevokeInvite ends one.
func (h *Hub) RevokeInvite(ctx context.Context, c Caller, podID, inviteID string) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		list, err := invitations(tx, c, podID)
		switch i := slices.IndexFunc(list, func(in Invitation) bool { return in.ID == inviteID }); {
		case err != nil:
			return err
		case i < 0:
			return refuse(http.StatusNotFound, "invite_not_found", "That invite has ended already")
		case !list[i].Revocable:
			return forbidden("not_pod_owner", "Only the member who made an invite, the pod's owner or an admin can revoke it")
		}
		tx.DeleteToken(podID, inviteID)
		return nil
	})
}

func findInvite(tx *store.Tx, secret string) (*store.Token, error) {
	invite := tx.Token(store.InviteToken, digest(secret))
	if invite == nil {
		return nil, refuse(http.StatusNotFound, "invite_not_found", "This invite has expired, or has been used up or revoked; ask for a new one")
	}
	return invite, nil
}

// InvitedTo returns an invite's pod, without spending the invite.
func (h *Hub) InvitedTo(ctx context.Context, secret string) (store.Pod, error) {
	return read(ctx, h, func(tx *store.Tx) (p store.Pod, err error) {
		invite, err := findInvite(tx, secret)
		if err == nil {
			p, _ = found(tx.Pod(invite.Subject))
		}
		return p, err
	})
}

// Redeem adds the caller to an invite's pod. One who was removed from it needs
// an invite made since, by someone who runs the pod.
func (h *Hub) Redeem(ctx context.Context, c Caller, secret string) (pod Pod, already bool, err error) {
	err = h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		invite, err := findInvite(tx, secret)
		if err != nil {
			return err
		}
		p, _ := found(tx.Pod(invite.Subject))
		maker, _ := found(tx.User(invite.Origin))
		if r := tx.Removal(p.ID, c.User.ID); r != nil && invite.Created >= r.At && (Caller{User: maker}).Runs(p) {
			tx.DeleteRemoval(p.ID, c.User.ID)
		}
		if already = tx.Member(p.ID, c.User.ID) != nil; !already {
			tx.UseToken(invite)
		}
		err = addPerson(tx, p.ID, c.User.ID)
		pod = describe(tx, p)
		return err
	})
	return pod, already, err
}
