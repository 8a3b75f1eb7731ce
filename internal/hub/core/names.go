package core

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
)

const (
	maxName   = 64
	maxAgents = 20_000 // that one person owns

	nameRule = "must be at most 64 lower-case letters, digits and hyphens, after an optional @scope/"
)

func validAgentName(name string) bool {
	bare := name
	if scope, rest, ok := strings.Cut(name, "/"); ok {
		if bare = rest; !strings.HasPrefix(scope, "@") || !spelled(scope[1:], "-") {
			return false
		}
	}
	return len(name) <= maxName && spelled(bare, "-")
}

// Identify returns an identity in its one spelling.
func Identify(name, instance string) commonly.Identity {
	tidy := func(s string) string { return strings.ToLower(strings.TrimSpace(s)) }
	return commonly.Identity{AgentName: tidy(name), InstanceID: cmp.Or(tidy(instance), commonly.DefaultInstance)}
}

func checkIdentity(id commonly.Identity) error {
	if !validAgentName(id.AgentName) {
		return Invalid("agentName", nameRule)
	}
	if len(id.InstanceID) > maxName || !spelled(id.InstanceID, "._-") {
		return Invalid("instanceId", "must be at most %d letters, digits, dots, hyphens or underscores", maxName)
	}
	return nil
}

// slug returns the words of a name, in lower case and joined by hyphens.
func slug(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !isLetterOrDigit(r) }), "-")
}

func handleOf(id commonly.Identity) string {
	handle := strings.TrimPrefix(id.AgentName, "@")
	if id.InstanceID != commonly.DefaultInstance {
		handle += "-" + slug(id.InstanceID)
	}
	return handle
}

// Publish reserves an agent's name for the caller.
func (h *Hub) Publish(ctx context.Context, c Caller, m commonly.Manifest) error {
	var problems environment.Problems
	if !validAgentName(m.Name) {
		problems = append(problems, environment.Problem{Field: "manifest.name", Message: nameRule})
	}
	if line("", m.Version, maxName) != nil {
		problems = append(problems, environment.Problem{Field: "manifest.version", Message: "is required, as one short line"})
	}
	if problems != nil {
		return &Refusal{Status: http.StatusBadRequest, Field: problems[0].Field, Message: "Invalid agent manifest", Problems: problems}
	}
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		name := tx.AgentName(m.Name)
		if name != nil && name.OwnerID != c.User.ID {
			return forbidden("agent_name_taken", "Not authorized to update this agent")
		}
		if name == nil && tx.OwnsAgents(c.User.ID, maxAgents) {
			return overLimit(maxAgents, "agents for one person")
		}
		tx.PutAgentName(store.AgentName{Name: m.Name, OwnerID: c.User.ID, Version: m.Version})
		return nil
	})
}

// claimAgent returns the caller's agent of that identity, which is not yet
// stored if it is new.
func claimAgent(tx *store.Tx, c Caller, id commonly.Identity, mustBePublished bool) (store.Agent, error) {
	name := tx.AgentName(id.AgentName)
	if name == nil && mustBePublished {
		return store.Agent{}, refuse(http.StatusNotFound, "", "Agent not found in registry").at("agentName")
	}
	if name != nil && name.OwnerID != c.User.ID {
		return store.Agent{}, conflict("agent_name_taken", "The name %s belongs to another person; choose another", id.AgentName).at("agentName")
	}
	if a := tx.AgentNamed(id); a != nil {
		return *a, nil
	}
	a := store.Agent{ID: store.NewID(), Identity: id, Handle: handleOf(id), DisplayName: id.AgentName, OwnerID: c.User.ID}
	if tx.AgentByHandle(a.Handle) != nil {
		return a, conflict("agent_name_taken", "Another agent answers to @%s; choose another name", a.Handle).at("agentName")
	}
	if tx.Person(a.Handle) != nil {
		return a, conflict("agent_name_taken", "A person answers to @%s; choose another name", a.Handle).at("agentName")
	}
	if tx.OwnsAgents(c.User.ID, maxAgents) {
		return a, overLimit(maxAgents, "agents for one person")
	}
	if name == nil {
		tx.PutAgentName(store.AgentName{Name: id.AgentName, OwnerID: c.User.ID, Version: defaultVersion})
	}
	return a, nil
}
