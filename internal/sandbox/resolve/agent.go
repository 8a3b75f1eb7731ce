package resolve

import (
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/policy"
)

// surveyAgent adds the needs of the agent, if there is one. It changes nothing.
func (d *Declaration) surveyAgent() (err error) {
	var adapter *agent.Adapter
	switch {
	case d.Options.Agent != "":
		if adapter, err = agent.Lookup(d.Options.Agent); err != nil {
			return fmt.Errorf("--agent: %w", err)
		}
	case !d.Options.Bare: // a server gets no model key for having an agent's name
		adapter = agent.Recognise(d.Options.Command)
	}
	// With no jail, an agent keeps its own prompts and its own sandbox.
	if adapter == nil || d.UnconfinedBy != "" && d.Options.Seat == "" {
		return nil
	}
	env := slices.Clone(d.Env)
	for _, entry := range d.Options.Env {
		if strings.Contains(entry, "=") {
			env = append(env, entry) // a key given this way stays outside too
		}
	}
	d.Agent, err = adapter.Survey(agent.Request{
		Dirs: d.Dirs, Env: env, Workspace: d.StartDir(), Seat: d.Options.Seat != "", Provider: d.Options.Provider, Command: d.Options.Command,
		Unconfined: !d.Confined(),
	})
	if err != nil {
		return err
	}
	d.layers = append(d.layers, d.Agent.Layer)
	return d.AddSecrets(policy.Builtin, d.Agent.Secrets...)
}
