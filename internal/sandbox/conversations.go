package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/sandbox/home"
	"github.com/usher/usher/internal/sandbox/resolve"
)

// ResumeCommand returns the agent's command that resumes the conversation which
// it had in this sandbox, or nil if it had none.
func (s *Sandbox) ResumeCommand() []string {
	if s.agent == nil || !s.askedModel.Load() {
		return nil
	}
	for _, c := range agent.Conversations(s.privateHome, s.Workspace()) {
		if c.Agent.Name == s.agent.Adapter.Name && c.Modified.After(s.started) {
			return c.Agent.ResumeCommand(c.ID)
		}
	}
	return nil
}

// PrepareExport reads the workspace's conversation whose id starts so, or the
// newest of all. It changes nothing.
func PrepareExport(opts Options, id string) (*agent.Export, error) {
	at, err := resolve.Locate(opts)
	if err != nil {
		return nil, err
	}
	private := home.Path(at.Dirs, at.HomeOwner())
	found := slices.DeleteFunc(agent.Conversations(private, at.Workspace), func(c agent.Conversation) bool {
		return !strings.HasPrefix(c.ID, id) || opts.Agent != "" && c.Agent.Name != opts.Agent
	})
	switch {
	case len(found) == 0 && id == "":
		return nil, fmt.Errorf("no agent has had a conversation in a sandbox of %s; name another workspace with -C", at.Workspace)
	case len(found) == 0:
		return nil, fmt.Errorf("the sandboxes of %s have no conversation %.80q; leave the id out for the newest, or name another workspace with -C", at.Workspace, id)
	case len(found) > 1 && id != "":
		return nil, fmt.Errorf("%q is the start of %s and of %s; give more of the id", id, found[0].ID, found[1].ID)
	}
	export, err := found[0].PrepareExport(private, at.AgentRequest())
	if err != nil {
		return nil, fmt.Errorf("the conversation %s cannot be exported: %w", found[0].ID, err)
	}
	return export, nil
}
