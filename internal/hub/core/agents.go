package core

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

// Manages reports whether the caller may change an agent or have its token.
// Whoever can do either can run code on the agent's machine, if its guard errs.
func (c Caller) Manages(a store.Agent) bool { return c.User.Admin || c.User.ID == a.OwnerID }

func notInstaller(code string) *Refusal {
	return forbidden(code, "Only the agent's installer or an admin can do that")
}

// installation returns an agent in a pod, to a member of the pod or an admin.
func installation(tx *store.Tx, c Caller, podID string, id commonly.Identity) (Installation, error) {
	if _, err := memberPod(tx, c, podID); err != nil && !c.User.Admin {
		return Installation{}, err
	}
	a, _ := found(tx.AgentNamed(id))
	m, ok := found(tx.Member(podID, a.ID))
	if !ok {
		return Installation{}, refuse(http.StatusNotFound, "", "Agent not installed in this pod")
	}
	return Installation{Agent: a, Member: m}, nil
}

// managedInstallation returns it only to one who manages the agent.
func managedInstallation(tx *store.Tx, c Caller, podID string, id commonly.Identity, code string) (Installation, error) {
	in, err := installation(tx, c, podID, id)
	if err == nil && !c.Manages(in.Agent) {
		return Installation{}, notInstaller(code)
	}
	return in, err
}

// Installation returns an agent in a pod.
func (h *Hub) Installation(ctx context.Context, c Caller, podID string, id commonly.Identity) (Installation, error) {
	return read(ctx, h, func(tx *store.Tx) (Installation, error) { return installation(tx, c, podID, id) })
}

// Resolve names an agent for a request that gave no instance: the only one of
// that name in the pod, if there is just one, and otherwise the default.
func (h *Hub) Resolve(ctx context.Context, podID, name string) (commonly.Identity, error) {
	return read(ctx, h, func(tx *store.Tx) (commonly.Identity, error) {
		id := Identify(name, "")
		if instances := tx.InstancesIn(podID, id.AgentName); len(instances) == 1 {
			id.InstanceID = instances[0]
		}
		return id, nil
	})
}

// A Patch changes an installation. What it leaves out stays as it is.
type Patch struct {
	Config      Declaration `json:"config"`
	Scopes      []string    `json:"scopes"`
	Status      string      `json:"status"`
	DisplayName string      `json:"displayName"`
}

// Patch applies one, and returns the number of pods that the agent is in.
func (h *Hub) Patch(ctx context.Context, c Caller, podID string, id commonly.Identity, p Patch) (in Installation, pods int, err error) {
	err = h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) (err error) {
		if in, err = managedInstallation(tx, c, podID, id, "installer_only"); err != nil {
			return err
		}
		if p.Status != "" && p.Status != "active" && p.Status != "paused" {
			return Invalid("status", "must be active or paused")
		}
		config := p.Config
		config.Environment = overlay(in.Agent.Environment, config.Environment)
		if err := cmp.Or(optionalLine("displayName", p.DisplayName, maxName), checkScopes(p.Scopes), config.apply(&in.Agent, &in.Member)); err != nil {
			return err
		}
		in.Agent.DisplayName = cmp.Or(strings.TrimSpace(p.DisplayName), in.Agent.DisplayName)
		if p.Status != "" {
			in.Member.Paused = p.Status == "paused"
		}
		if p.Scopes != nil {
			in.Member.Scopes = p.Scopes
		}
		tx.PutAgent(in.Agent)
		tx.PutMember(in.Member)
		pods = len(tx.PodsOf(in.Agent.ID))
		return nil
	})
	return in, pods, err
}

// A Minted is an agent's token. Secret is empty if it was there before.
type Minted struct {
	Secret  string
	Token   store.Token
	Rotated bool
}

// endAgentToken revokes an agent's token, and reports whether it had one. Its
// holder can no longer finish its events, so they are due again.
func endAgentToken(tx *store.Tx, agentID string) bool {
	had := tx.DeleteTokens(store.AgentToken, agentID)
	tx.EndLeases(agentID)
	return had
}

// mintAgentToken keeps an agent to one token.
func mintAgentToken(tx *store.Tx, t store.Token, replace bool) (m Minted) {
	t.Kind = store.AgentToken
	if old := tx.Tokens(t.Kind, t.Subject); len(old) > 0 && !replace {
		return Minted{Token: old[0]}
	}
	m.Rotated = endAgentToken(tx, t.Subject)
	m.Secret, m.Token = mint(tx, t, 0)
	return m
}

// MintToken makes an agent's token, if it has none or force is set.
func (h *Hub) MintToken(ctx context.Context, c Caller, podID string, id commonly.Identity, label string, force bool) (Minted, error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (Minted, error) {
		in, err := managedInstallation(tx, c, podID, id, "another_installer")
		if err = cmp.Or(err, optionalLine("label", label, 120)); err != nil {
			return Minted{}, err
		}
		return mintAgentToken(tx, store.Token{Subject: in.Agent.ID, Origin: c.Token.Login(), Label: cmp.Or(label, "Provisioned "+id.InstanceID)}, force), nil
	})
}

// AgentTokens describes an agent's tokens.
func (h *Hub) AgentTokens(ctx context.Context, c Caller, podID string, id commonly.Identity) ([]store.Token, error) {
	return read(ctx, h, func(tx *store.Tx) ([]store.Token, error) {
		in, err := managedInstallation(tx, c, podID, id, "another_installer")
		if err != nil {
			return nil, err
		}
		return tx.Tokens(store.AgentToken, in.Agent.ID), nil
	})
}

// RevokeAgentToken deletes one.
func (h *Hub) RevokeAgentToken(ctx context.Context, c Caller, podID string, id commonly.Identity, tokenID string) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		in, err := managedInstallation(tx, c, podID, id, "another_installer")
		if err == nil && !tx.DeleteToken(in.Agent.ID, tokenID) {
			return notFound("Token")
		}
		return err
	})
}
