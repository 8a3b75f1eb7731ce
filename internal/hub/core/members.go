package core

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/usher/usher/internal/hub/store"
)

func addPerson(tx *store.Tx, podID, userID string) error {
	if tx.Member(podID, userID) != nil {
		return nil
	}
	if tx.CountMembers(podID, false) >= maxPeople {
		return overLimit(maxPeople, "people in one pod")
	}
	tx.PutMember(store.Member{PodID: podID, UserID: userID, ID: store.NewID(), Joined: tx.Now})
	return nil
}

// Join adds the caller to a public pod that needs no invite.
func (h *Hub) Join(ctx context.Context, c Caller, podID string) (Pod, error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (Pod, error) {
		p, ok := found(tx.Pod(podID))
		if !ok {
			return Pod{}, notFound("Pod")
		}
		if tx.Member(podID, c.User.ID) == nil && (!p.Public || p.JoinPolicy != JoinOpen) {
			return Pod{}, forbidden("join_refused", "This pod is joined by invite; ask a member for one")
		}
		err := addPerson(tx, podID, c.User.ID)
		return describe(tx, p), err
	})
}

// RemoveMember takes an agent out of a pod, or a person with their seats.
func (h *Hub) RemoveMember(ctx context.Context, c Caller, podID, userID string) (Pod, error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (Pod, error) {
		p, err := readablePod(tx, c, podID)
		switch {
		case err != nil:
			return Pod{}, err
		case userID != c.User.ID && !c.Runs(p):
			return Pod{}, forbidden("not_pod_owner", "Only the pod's owner or an admin can remove a member")
		case userID == p.OwnerID:
			return Pod{}, Invalid("userId", "is the pod's owner, who cannot leave it")
		}
		member := tx.Member(podID, userID)
		if member == nil {
			return Pod{}, notFound("Member")
		}
		for _, m := range tx.Members(podID) {
			if a := tx.Agent(m.UserID); a != nil && (a.ID == userID || a.OwnerID == userID) {
				uninstall(tx, podID, *a)
			}
		}
		if !member.Bot {
			withdraw(tx, podID, userID)
			tx.DeleteMember(podID, userID)
		}
		return describe(tx, p), nil
	})
}

// withdraw ends a person's grants in a pod, and the pod's invites, as that
// person may still hold one.
func withdraw(tx *store.Tx, podID, userID string) {
	for _, g := range tx.LiveGrants(podID) {
		if g.GranterID == userID {
			g.Revoked = tx.Now
			tx.PutGrant(g)
		}
	}
	tx.DeleteTokens(store.InviteToken, podID)
}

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
	err = h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		if _, err := memberPod(tx, c, podID); err != nil {
			return err
		}
		invite := store.Token{Kind: store.InviteToken, Subject: podID, UsesLeft: terms.MaxUses}
		secret, token = mint(tx, invite, time.Duration(cmp.Or(terms.Hours, week))*time.Hour)
		return nil
	})
	return secret, token, err
}

func findInvite(tx *store.Tx, secret string) (*store.Token, error) {
	invite := tx.Token(store.InviteToken, digest(secret))
	if invite == nil {
		return nil, refuse(http.StatusNotFound, "invite_not_found", "This invite has expired or has been used up; ask for a new one")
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

// Redeem adds the caller to an invite's pod.
func (h *Hub) Redeem(ctx context.Context, c Caller, secret string) (pod Pod, already bool, err error) {
	err = h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		invite, err := findInvite(tx, secret)
		if err != nil {
			return err
		}
		if already = tx.Member(invite.Subject, c.User.ID) != nil; !already {
			tx.UseToken(invite)
		}
		err = addPerson(tx, invite.Subject, c.User.ID)
		p, _ := found(tx.Pod(invite.Subject))
		pod = describe(tx, p)
		return err
	})
	return pod, already, err
}
