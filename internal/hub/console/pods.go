package console

import (
	"net/http"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
)

func newPodPage(*request) (view, error) {
	return view{Template: "new-pod", Title: "New pod", Here: "/pods/new"}, nil
}

func createPod(r *request) (string, error) {
	p, err := r.hub.CreatePod(r.Context(), r.caller, core.NewPod{Name: r.field("name"), Description: r.field("description"), Type: "team", JoinPolicy: core.JoinInviteOnly})
	return "/pods/" + p.ID, err
}

type podData struct {
	Pod          core.Pod
	Member, Runs bool
	Files        []store.File
	Grants       []core.Grant
	Connections  []store.Connection
	Offer        *offer // of the server that is chosen for a grant
	Invites      []core.Invitation
	Removals     []store.Removal
	Now          store.Time
}

func podPage(r *request) (v view, err error) {
	ctx, data := r.Context(), podData{Now: store.Now()}
	if data.Pod, err = r.hub.Pod(ctx, r.caller, r.pod()); err != nil {
		return v, err
	}
	if data.Member, data.Runs = data.Pod.Has(r.caller.User.ID), r.caller.Runs(data.Pod.Pod); data.Member {
		if data.Grants, err = r.hub.Grants(ctx, r.caller, r.pod()); err != nil {
			return v, err
		}
		if data.Connections, err = r.hub.Connections(ctx, r.caller); err != nil {
			return v, err
		}
		if data.Invites, err = r.hub.Invitations(ctx, r.caller, r.pod()); err != nil {
			return v, err
		}
		data.Offer = r.offerOf(data.Connections)
	}
	if data.Runs {
		if data.Removals, err = r.hub.Removals(ctx, r.caller, r.pod()); err != nil {
			return v, err
		}
	}
	data.Files, err = r.hub.Files(ctx, r.caller, r.pod())
	return view{Template: "pod", Title: data.Pod.Name, Here: "/pods/" + data.Pod.ID, Data: data}, err
}

func (r *request) podSettings() string { return "/pods/" + r.pod() + "/settings" }

func invite(r *request) (string, error) {
	secret, _, err := r.hub.Invite(r.Context(), r.caller, r.pod(), core.InviteTerms{MaxUses: 1})
	if err = r.unlessRepeated(err); err == nil {
		r.result = r.hub.URL(r.Request) + "/invite/" + secret
	}
	return "", err
}

func removeMember(r *request) (string, error) {
	_, err := r.hub.RemoveMember(r.Context(), r.caller, r.pod(), r.PathValue("user"))
	if r.PathValue("user") == r.caller.User.ID {
		return "/", err
	}
	return r.podSettings(), err
}

func setVisibility(r *request) (string, error) {
	public, join := r.field("tier") == "community", core.JoinInviteOnly
	if public {
		join = core.JoinOpen
	}
	return r.podSettings(), r.hub.SetVisibility(r.Context(), r.caller, r.pod(), public, join)
}

func revokeInvite(r *request) (string, error) {
	return r.podSettings(), r.hub.RevokeInvite(r.Context(), r.caller, r.pod(), r.PathValue("id"))
}

func readmit(r *request) (string, error) {
	return r.podSettings(), r.hub.Readmit(r.Context(), r.caller, r.pod(), r.PathValue("user"))
}

func renamePod(r *request) (string, error) {
	_, err := r.hub.RenamePod(r.Context(), r.caller, r.pod(), core.PodName{Name: new(r.field("name")), Description: new(r.field("description"))})
	return r.podSettings(), err
}

func deletePod(r *request) (string, error) {
	p, err := r.hub.Pod(r.Context(), r.caller, r.pod())
	if err == nil && r.field("confirm") != p.Name {
		err = &core.Refusal{Status: http.StatusBadRequest, Field: "confirm", Message: "To delete the pod, type its name exactly"}
	}
	if err != nil {
		return "/", err
	}
	return "/", r.hub.DeletePod(r.Context(), r.caller, r.pod())
}
