package core

import (
	"context"

	"github.com/usher/usher/internal/hub/store"
)

func addPerson(tx *store.Tx, podID, userID string) error {
	if tx.Member(podID, userID) != nil {
		return nil
	}
	if tx.Removal(podID, userID) != nil {
		return forbidden("removed_from_pod", "You were removed from this pod; only its owner can let you back in")
	}
	if tx.CountMembers(podID, false) >= maxPeople {
		return overLimit(maxPeople, "people in one pod")
	}
	tx.PutMember(store.Member{PodID: podID, UserID: userID, ID: store.NewID(), Joined: tx.Now, ReadTo: tx.LastMessageID(podID)})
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

// RemoveMember takes an agent out of a pod, or a person with their seats. A
// person who did not leave by themselves stays out.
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
			removed := userID != c.User.ID
			if removed {
				tx.AddRemoval(podID, userID)
			}
			withdraw(tx, podID, userID, removed)
			tx.DeleteMember(podID, userID)
		}
		return describe(tx, p), nil
	})
}

// withdraw ends a person's grants and invites in a pod. If they are unwelcome,
// it also ends the invites that they may hold: those that can be used again,
// and those whose maker is not known.
func withdraw(tx *store.Tx, podID, userID string, unwelcome bool) {
	for _, g := range tx.LiveGrants(podID) {
		if g.GranterID == userID {
			g.Revoked = tx.Now
			tx.PutGrant(g)
		}
	}
	for _, t := range tx.Tokens(store.InviteToken, podID) {
		if t.Origin == userID || unwelcome && (t.UsesLeft != 1 || t.Origin == "") {
			tx.DeleteToken(podID, t.ID)
		}
	}
}

// Removals returns the people who are kept out of a pod, to one who runs it.
func (h *Hub) Removals(ctx context.Context, c Caller, podID string) ([]store.Removal, error) {
	return read(ctx, h, func(tx *store.Tx) ([]store.Removal, error) {
		if _, err := runPod(tx, c, podID, "see who was removed"); err != nil {
			return nil, err
		}
		return tx.Removals(podID, maxPeople), nil
	})
}

// Readmit lets a removed person join again as anyone else can.
func (h *Hub) Readmit(ctx context.Context, c Caller, podID, userID string) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		_, err := runPod(tx, c, podID, "let someone back in")
		if err == nil {
			tx.DeleteRemoval(podID, userID)
		}
		return err
	})
}
