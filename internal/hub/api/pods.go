package api

import (
	"net/http"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/printable"
)

type userRef struct {
	ID       string `json:"_id"`
	Username string `json:"username"`
	IsBot    bool   `json:"isBot"`
}

type lastMessage struct {
	Content   string     `json:"content"`
	Username  string     `json:"username"`
	CreatedAt store.Time `json:"createdAt"`
}

type pod struct {
	commonly.Pod
	Description string       `json:"description"`
	Type        string       `json:"type"`
	CreatedBy   userRef      `json:"createdBy"`
	Members     []userRef    `json:"members"`
	CreatedAt   store.Time   `json:"createdAt"`
	UpdatedAt   store.Time   `json:"updatedAt"`
	LastMessage *lastMessage `json:"lastMessage"`
}

func visibilityOf(p store.Pod) commonly.Visibility {
	return commonly.Visibility{PublicRead: &p.Public, CommunityListed: &p.Public, JoinPolicy: p.JoinPolicy}
}

func podOf(p core.Pod) pod {
	out := pod{
		Pod: commonly.Pod{ID: p.ID, Name: p.Name, Visibility: visibilityOf(p.Pod)}, Description: p.Description, Type: p.Type,
		CreatedBy: userRef{p.CreatorID, p.Creator, p.CreatorID != p.OwnerID}, CreatedAt: p.Created, UpdatedAt: p.Updated,
		Members: list(p.Members, func(m store.Member) userRef { return userRef{m.UserID, m.Handle, m.Bot} }),
	}
	if m := p.Last; m != nil {
		out.LastMessage = &lastMessage{printable.Line(m.Content), m.Author, m.Created}
	}
	return out
}

func podReply(p core.Pod, err error) (any, error) { return podOf(p), err }

func createPod(r *request, body core.NewPod) (any, error) {
	if r.caller.User.Bot {
		r.status = http.StatusCreated
	}
	return podReply(r.hub.CreatePod(r.Context(), r.caller, body))
}

func listPods(r *request) (any, error) {
	pods, err := r.hub.Pods(r.Context(), r.caller)
	return list(pods, podOf), err
}

func getPod(r *request) (any, error) { return podReply(r.hub.Pod(r.Context(), r.caller, r.pod())) }

func renamePod(r *request, body core.PodName) (any, error) {
	return podReply(r.hub.RenamePod(r.Context(), r.caller, r.pod(), body))
}

func deletePod(r *request) (any, error) {
	return success{true}, r.hub.DeletePod(r.Context(), r.caller, r.pod())
}

func joinPod(r *request) (any, error) { return podReply(r.hub.Join(r.Context(), r.caller, r.pod())) }

func removeMember(r *request) (any, error) {
	return podReply(r.hub.RemoveMember(r.Context(), r.caller, r.pod(), r.PathValue("user")))
}

func invite(r *request, terms core.InviteTerms) (any, error) {
	secret, token, err := r.hub.Invite(r.Context(), r.caller, r.pod(), terms)
	reply := struct {
		ID        string     `json:"id"`
		Token     string     `json:"token"`
		URL       string     `json:"url"`
		PodID     string     `json:"podId"`
		ExpiresAt store.Time `json:"expiresAt"`
		MaxUses   *int       `json:"maxUses"`
		CreatedAt store.Time `json:"createdAt"`
	}{token.ID, secret, r.hub.URL(r.Request) + "/invite/" + secret, r.pod(), token.Expires, nil, token.Created}
	if token.UsesLeft > 0 {
		reply.MaxUses = &token.UsesLeft
	}
	r.status = http.StatusCreated
	return reply, err
}

func listInvites(r *request) (any, error) {
	type row struct {
		ID        string     `json:"id"`
		CreatedBy string     `json:"createdBy,omitempty"`
		UsesLeft  int        `json:"usesLeft,omitempty"`
		CreatedAt store.Time `json:"createdAt"`
		ExpiresAt store.Time `json:"expiresAt"`
	}
	invites, err := r.hub.Invitations(r.Context(), r.caller, r.pod())
	return struct {
		Invites []row `json:"invites"`
	}{list(invites, func(i core.Invitation) row { return row{i.ID, i.Maker, i.UsesLeft, i.Created, i.Expires} })}, err
}

func revokeInvite(r *request) (any, error) {
	return success{true}, r.hub.RevokeInvite(r.Context(), r.caller, r.pod(), r.PathValue("id"))
}

func redeem(r *request) (any, error) {
	p, already, err := r.hub.Redeem(r.Context(), r.caller, r.PathValue("token"))
	return struct {
		okay
		AlreadyMember bool `json:"alreadyMember"`
		Pod           pod  `json:"pod"`
	}{okay{true}, already, podOf(p)}, err
}

type tier struct {
	Tier string `json:"tier"`
}

func setVisibility(r *request, body tier) (any, error) {
	public := body.Tier == "community"
	if !public && body.Tier != "private" {
		return nil, core.Invalid("tier", "must be private or community")
	}
	return struct {
		ID string `json:"id"`
		tier
		commonly.Visibility
	}{r.pod(), body, visibilityOf(store.Pod{Public: public})}, r.hub.SetVisibility(r.Context(), r.caller, r.pod(), public, "")
}
