package api

import (
	"encoding/json"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

type installation struct {
	ID string `json:"id"`
	commonly.Identity
	Name        string           `json:"name"`
	DisplayName string           `json:"displayName"`
	Version     string           `json:"version"`
	Status      string           `json:"status"`
	Scopes      []string         `json:"scopes"`
	Runtime     commonly.Runtime `json:"runtime"`
	InstalledBy string           `json:"installedBy"`
	InstalledAt store.Time       `json:"installedAt"`
	Config      struct {
		Wake        core.Wake       `json:"wakeOnMessage"`
		Environment json.RawMessage `json:"environment,omitempty"` // only to those who may change it
	} `json:"config"`
}

func (r *request) installationOf(in core.Installation) installation {
	a, m := in.Agent, in.Member
	out := installation{
		ID: m.ID, Identity: a.Identity, Name: a.AgentName, DisplayName: a.DisplayName, Version: m.Version, Status: "active",
		Scopes: orEmpty(m.Scopes), Runtime: a.Runtime, InstalledBy: a.OwnerID, InstalledAt: m.Joined,
	}
	if m.Paused {
		out.Status = "paused"
	}
	out.Config.Wake = core.Wake{Enabled: m.Wake != store.WakeNever, HumanOnly: m.Wake == store.WakePeople}
	if r.caller.Manages(a) {
		out.Config.Environment = json.RawMessage(a.Environment)
	}
	return out
}

func publish(r *request, body commonly.Publication) (any, error) {
	type agent struct {
		Name    string `json:"name"`
		Version string `json:"version"`
		Status  string `json:"status"`
	}
	return struct {
		success
		Agent agent `json:"agent"`
	}{success{true}, agent{body.Manifest.Name, body.Manifest.Version, "active"}}, r.hub.Publish(r.Context(), r.caller, body.Manifest)
}

func install(r *request, body core.Install) (any, error) {
	in, err := r.hub.Install(r.Context(), r.caller, body)
	return struct {
		success
		Installation installation `json:"installation"`
		Shared       bool         `json:"sharedIdentity"`
		OtherPods    []string     `json:"otherPods"`
		HasToken     bool         `json:"hasExistingRuntimeToken"`
	}{success{true}, r.installationOf(in), len(in.OtherPods) > 0, orEmpty(in.OtherPods), in.HasToken}, err
}

func getInstallation(r *request) (any, error) {
	id, err := r.installed("")
	if err != nil {
		return nil, err
	}
	in, err := r.hub.Installation(r.Context(), r.caller, r.pod(), id)
	return struct {
		Agent installation `json:"agent"`
	}{r.installationOf(in)}, err
}

type patch struct {
	InstanceID string `json:"instanceId"`
	core.Patch
}

func patchInstallation(r *request, body patch) (any, error) {
	id, err := r.installed(body.InstanceID)
	if err != nil {
		return nil, err
	}
	in, pods, err := r.hub.Patch(r.Context(), r.caller, r.pod(), id, body.Patch)
	return struct {
		success
		Installation installation `json:"installation"`
		UpdatedPods  int          `json:"updatedPods"`
	}{success{true}, r.installationOf(in), pods}, err
}

func uninstall(r *request) (any, error) {
	return success{true}, r.hub.Uninstall(r.Context(), r.caller, r.pod(), r.identity(""))
}

type tokenInfo struct {
	ID        string     `json:"id"`
	Label     string     `json:"label"`
	CreatedAt store.Time `json:"createdAt"`
}

func tokenInfoOf(t store.Token) tokenInfo { return tokenInfo{t.ID, t.Label, t.Created} }

type mintRequest struct {
	InstanceID string `json:"instanceId"`
	Label      string `json:"label"`
	Force      bool   `json:"force"`
}

func mintToken(r *request, body mintRequest) (any, error) {
	id, err := r.installed(body.InstanceID)
	if err != nil {
		return nil, err
	}
	m, err := r.hub.MintToken(r.Context(), r.caller, r.pod(), id, body.Label, body.Force)
	return struct {
		tokenInfo
		Token    string `json:"token,omitempty"`
		Existing bool   `json:"existing"`
	}{tokenInfoOf(m.Token), m.Secret, m.Secret == ""}, err
}

func listTokens(r *request) (any, error) {
	id, err := r.installed("")
	if err != nil {
		return nil, err
	}
	tokens, err := r.hub.AgentTokens(r.Context(), r.caller, r.pod(), id)
	return struct {
		Tokens []tokenInfo `json:"tokens"`
	}{list(tokens, tokenInfoOf)}, err
}

func revokeToken(r *request) (any, error) {
	id, err := r.installed("")
	if err != nil {
		return nil, err
	}
	return success{true}, r.hub.RevokeAgentToken(r.Context(), r.caller, r.pod(), id, r.PathValue("token"))
}
