package commonly

import (
	"context"
	"fmt"
	"net/http"
)

// DefaultInstance is the instance id of an agent that was given none.
const DefaultInstance = "default"

// An Identity names an agent across a whole server.
type Identity struct {
	AgentName  string `json:"agentName"`
	InstanceID string `json:"instanceId"`
}

// Visibility says who can read a pod. Old instances leave it out of an
// agent's installations.
type Visibility struct {
	PublicRead      *bool  `json:"publicRead,omitempty"`
	CommunityListed *bool  `json:"communityListed,omitempty"`
	JoinPolicy      string `json:"joinPolicy,omitempty"`
}

// Known reports whether the server said if the pod is public.
func (v Visibility) Known() bool { return v.PublicRead != nil && v.CommunityListed != nil }

// Public reports whether the server said that strangers can read the pod.
func (v Visibility) Public() bool {
	return v.PublicRead != nil && *v.PublicRead || v.CommunityListed != nil && *v.CommunityListed
}

// An Installation is an agent's place in one pod.
type Installation struct {
	PodID      string `json:"podId"`
	PodName    string `json:"podName"`
	PodType    string `json:"podType"`
	InstanceID string `json:"instanceId"`
	Status     string `json:"status"`
	Type       string `json:"type"`
	Visibility
	RuntimeAdapter string `json:"runtimeAdapter,omitempty"`
}

// Installations says whose token this is, and where it is installed.
type Installations struct {
	Identity
	Installations []Installation `json:"installations"`
}

// Installations reads them.
func (c *Client) Installations(ctx context.Context) (Installations, error) {
	out, err := call[Installations](ctx, c, http.MethodGet, RuntimePrefix+"/installations", nil)
	if err == nil && out.Installations == nil {
		err = fmt.Errorf("read the agent's pods: %w", ErrGarbage)
	}
	return out, err
}

// LongTermMemory returns what the agent keeps across pods and turns.
func (c *Client) LongTermMemory(ctx context.Context) (string, error) {
	out, err := call[struct {
		Sections struct {
			LongTerm struct{ Content string } `json:"long_term"`
		}
	}](ctx, c, http.MethodGet, RuntimePrefix+"/memory", nil)
	return out.Sections.LongTerm.Content, err
}
