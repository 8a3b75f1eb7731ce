package console

import (
	"strconv"
	"strings"
	"time"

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
	}
	data.Files, err = r.hub.Files(ctx, r.caller, r.pod())
	return view{Template: "pod", Title: data.Pod.Name, Here: "/pods/" + data.Pod.ID, Data: data}, err
}

func (r *request) podSettings() string { return "/pods/" + r.pod() + "/settings" }

func invite(r *request) (string, error) {
	secret, _, err := r.hub.Invite(r.Context(), r.caller, r.pod(), core.InviteTerms{MaxUses: 1})
	if err == nil {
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

func lend(r *request) (string, error) {
	hours, _ := strconv.ParseInt(r.field("hours"), 10, 16) // anything else has expired already
	_, err := r.hub.Lend(r.Context(), r.caller, core.NewGrant{
		ConnectionID: r.field("connectionId"), Target: core.Target{Kind: "pod", ID: r.pod()}, WriteMode: r.field("writeMode"),
		Tools:     strings.Fields(strings.ReplaceAll(r.field("tools"), ",", " ")),
		ExpiresAt: time.Now().Add(time.Duration(hours) * time.Hour).Format(time.RFC3339),
	})
	return r.podSettings(), err
}

func revoke(r *request) (string, error) {
	_, err := r.hub.Revoke(r.Context(), r.caller, r.PathValue("id"))
	return r.podSettings(), err
}
