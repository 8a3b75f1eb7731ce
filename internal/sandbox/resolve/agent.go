package resolve

import (
	"fmt"
	"slices"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
)

// surveyAgent adds the needs of the agent, if there is one. It changes nothing.
func (d *Declaration) surveyAgent() error {
	d.agents = agent.ReadCatalog(d.Dirs)
	adapter, err := d.findAgent()
	// With no jail, an agent keeps its own prompts and its own sandbox.
	if adapter == nil || d.UnconfinedBy != "" && d.Options.Seat == "" {
		return err
	}
	request := agent.Request{
		Dirs: d.Dirs, Env: d.givenEnv(), Workspace: d.StartDir(), Seat: d.Options.Seat != "", Provider: d.Options.Provider, Command: d.Options.Command,
		Unconfined: !d.Confined(), Roots: paths.New().Roots(d.layers...), OnceWritten: d.onceWritten,
	}
	own := adapter.OwnDirs(request)
	if i := slices.IndexFunc(own, d.grants); i >= 0 {
		d.layers[0].Warn("agent "+adapter.Name, "%s is granted, so %s runs with its own files, and the credentials there are inside the jail; "+
			"without that grant, usher keeps them outside", d.Dirs.Short(own[i]), adapter.Name)
		return nil
	}
	if d.Agent, err = adapter.Survey(request); err != nil {
		return err
	}
	d.layers = append(d.layers, d.Agent.Layer)
	return d.AddSecrets(policy.Builtin, d.Agent.Secrets...)
}

func (d *Declaration) findAgent() (*agent.Adapter, error) {
	switch {
	case d.Options.Agent != "":
		adapter, err := d.agents.Lookup(d.Options.Agent)
		if err != nil {
			return nil, fmt.Errorf("--agent: %w", err)
		}
		return adapter, nil
	case d.Options.Bare: // a server gets no model key for having an agent's name
		return nil, nil
	default:
		return d.agents.Recognise(d.Options.Command)
	}
}

// grants reports whether a declared rule opens a directory.
func (d *Declaration) grants(dir string) bool {
	files := paths.New()
	holds := func(target string) bool { return policy.Within(files.Find(dir).Path, files.Find(target).Path) }
	return d.declares(policy.Write, holds) || d.declares(policy.Read, holds)
}

// agentPrograms returns the main program, and those that the agent's hooks run.
func (d *Declaration) agentPrograms() []string {
	programs := slices.Clone(d.Options.Command[:min(1, len(d.Options.Command))])
	if d.Agent != nil {
		programs = append(programs, d.Agent.Programs...)
	}
	return programs
}

// Notes returns the policy's, and one for each part of the agent's setup that is left outside.
func (r *Resolution) Notes() []policy.Note {
	if r.Agent == nil || !r.Confined() {
		return r.Policy.Notes()
	}
	return slices.Concat(r.Agent.Notes(r.CanRead), r.Policy.Notes())
}

// AgentRequest describes the workspace to an agent that is not launched.
func (s *Location) AgentRequest() agent.Request {
	return agent.Request{Dirs: s.Dirs, Env: s.Env, Workspace: s.Workspace, OnceWritten: s.everWritable}
}
