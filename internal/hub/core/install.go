package core

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

const defaultVersion = "1.0.0"

// An Install asks for an agent in a pod.
type Install struct {
	AgentName   string      `json:"agentName"`
	InstanceID  string      `json:"instanceId"`
	PodID       string      `json:"podId"`
	DisplayName string      `json:"displayName"`
	Version     string      `json:"version"`
	Config      Declaration `json:"config"`
	Scopes      []string    `json:"scopes"`
}

// An Installation is an agent in one pod.
type Installation struct {
	Agent     store.Agent
	Member    store.Member
	OtherPods []string // only when it is made
	HasToken  bool     // likewise
}

func (r Install) identity() commonly.Identity {
	id := Identify("", r.InstanceID)
	id.AgentName = r.AgentName // a wrong spelling is refused, not corrected
	if derived := slug(r.DisplayName); r.InstanceID == "" && derived != "" && derived != slug(r.AgentName) {
		id.InstanceID = derived
	}
	return id
}

func checkScopes(scopes []string) error {
	const maxScopes = 32
	if len(scopes) > maxScopes {
		return Invalid("scopes", "has more than the limit of %d entries", maxScopes)
	}
	return optionalLine("scopes", strings.Join(scopes, ""), maxScopes*maxName)
}

// Install adds one of the caller's agents to a pod, and asks it to introduce itself.
func (h *Hub) Install(ctx context.Context, c Caller, r Install) (Installation, error) {
	published := r.Config.Runtime == nil || r.Config.Runtime.RuntimeType != "webhook"
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (Installation, error) {
		in, err := install(tx, c, r, published)
		if err != nil {
			return in, err
		}
		p, _ := found(tx.Pod(r.PodID))
		tx.AddEvent(store.Event{ID: store.NewID(), AgentID: in.Agent.ID, PodID: p.ID, Type: commonly.EventFirstContact, Payload: commonly.Payload{
			UserID: c.User.ID, Kind: "first-contact", SenderIsHuman: new(true),
			Content: frame(p, c.User.Name+" has added you") + "Say hello in one sentence.",
		}})
		return in, nil
	})
}

// AddSeat is Install and Place in one step, for a name that need not have been
// published. It spends no turn on an introduction. machine may be empty.
func (h *Hub) AddSeat(ctx context.Context, c Caller, r Install, machine string) (Installation, error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (Installation, error) {
		in, err := install(tx, c, r, false)
		if err == nil && machine != "" && in.Agent.MachineID == "" {
			_, err = place(tx, c, &in.Agent, machine)
		}
		return in, err
	})
}

func install(tx *store.Tx, c Caller, r Install, mustBePublished bool) (in Installation, err error) {
	id := r.identity()
	if err := cmp.Or(optionalLine("displayName", r.DisplayName, maxName), checkIdentity(id), line("podId", r.PodID, maxName),
		optionalLine("version", r.Version, maxName), checkScopes(r.Scopes)); err != nil {
		return in, err
	}
	p, err := memberPod(tx, c, r.PodID)
	if err != nil {
		return in, err
	}
	if p.Public && !c.Runs(p) {
		return in, forbidden("public_pod_requires_admin", "Only the pod's owner or an admin can add an agent to a public pod")
	}
	a, err := claimAgent(tx, c, id, mustBePublished)
	if err != nil {
		return in, err
	}
	if tx.Member(p.ID, a.ID) != nil {
		return in, refuse(http.StatusBadRequest, "already_installed", "Agent already installed in this pod").at("agentName")
	}
	for _, other := range tx.PodsOf(a.ID) {
		in.OtherPods = append(in.OtherPods, other.ID)
	}
	in.Member = newInstallation(tx, p.ID, a.ID)
	in.Member.Version, in.Member.Scopes = cmp.Or(r.Version, defaultVersion), r.Scopes
	declared := a
	declared.Runtime, declared.Environment, declared.EnvironmentText = commonly.Runtime{}, "", ""
	declared.DisplayName = cmp.Or(strings.TrimSpace(r.DisplayName), a.DisplayName)
	if err := r.Config.apply(&declared, &in.Member); err != nil {
		return in, err
	}
	// A seat runs one way in all its pods: as the oldest installation says.
	if len(in.OtherPods) == 0 || a.Runtime == (commonly.Runtime{}) && a.Environment == "" {
		a = declared
	}
	tx.PutAgent(a)
	tx.PutMember(in.Member)
	tx.AddMessage(store.Message{PodID: p.ID, UserID: a.ID, Created: tx.Now, Content: fmt.Sprintf("I have joined this pod. Mention @%s to reach me.", a.Handle)})
	in.Agent, in.HasToken = a, len(tx.Tokens(store.AgentToken, a.ID)) > 0
	return in, nil
}

func newInstallation(tx *store.Tx, podID, agentID string) store.Member {
	return store.Member{PodID: podID, UserID: agentID, ID: store.NewID(), Bot: true, Version: defaultVersion, Joined: tx.Now}
}

// SelfInstall lets an agent into a private pod that an agent of the same owner
// made. A pod that people made takes a person's decision, since whoever can
// talk to an agent can ask it to read what it can reach.
func (h *Hub) SelfInstall(ctx context.Context, c Caller, podID string) (already bool, err error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (bool, error) {
		if tx.Member(podID, c.User.ID) != nil {
			return true, nil
		}
		p := tx.Pod(podID)
		if p == nil || p.CreatorID == p.OwnerID || p.OwnerID != c.Agent.OwnerID || p.Public || p.JoinPolicy != JoinOpen {
			return false, forbidden("self_install_refused", "An agent can join only an open pod that one of its owner's agents made; ask a member to add it")
		}
		tx.PutMember(newInstallation(tx, podID, c.User.ID))
		return false, nil
	})
}

// Uninstall takes an agent out of a pod. Doing so twice is no error.
func (h *Hub) Uninstall(ctx context.Context, c Caller, podID string, id commonly.Identity) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		p, ok := found(tx.Pod(podID))
		if !ok {
			return notFound("Pod")
		}
		if a := tx.AgentNamed(id); a != nil && c.Manages(*a) {
			uninstall(tx, podID, *a)
			return nil
		}
		in, err := installation(tx, c, podID, id)
		if err != nil {
			return err
		}
		if !c.Runs(p) {
			return forbidden("installer_only", "Only the agent's installer, the pod's owner or an admin can remove it")
		}
		uninstall(tx, podID, in.Agent)
		return nil
	})
}

func uninstall(tx *store.Tx, podID string, a store.Agent) {
	tx.DeleteMember(podID, a.ID)
	if len(tx.PodsOf(a.ID)) == 0 {
		unplace(tx, &a)
	}
}

// An Installed is a pod from an agent's side.
type Installed struct {
	Pod  store.Pod
	Wake store.Wake
}

// Installed returns the pods in which the calling agent is active.
func (h *Hub) Installed(ctx context.Context, c Caller) ([]Installed, error) {
	return read(ctx, h, func(tx *store.Tx) (list []Installed, err error) {
		for _, p := range tx.PodsOf(c.User.ID) {
			if m := tx.Member(p.ID, c.User.ID); m != nil && !m.Paused {
				list = append(list, Installed{p, m.Wake})
			}
		}
		return list, nil
	})
}
