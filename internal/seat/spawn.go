package seat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/mcpgateway"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/clone"
	"github.com/usher/usher/internal/sys/dirs"
)

// Stub is the name of the adapter that has no model and takes no tools.
const Stub = string(agent.Stub)

// processLimit keeps an agent that forks without end from starving the other
// seats. Where the kernel cannot enforce it, none is declared.
var processLimit = sync.OnceValue(func() string {
	if _, err := sandbox.TryLimit(policy.Processes); err != nil {
		return ""
	}
	return "2048"
})

// A spawn is a launch in the terms of the sandbox and the agent.
type spawn struct {
	environment.Launch
	adapter *agent.Adapter
	options sandbox.Options
	turn    agent.Turn // all but the prompt, session and servers
	servers []environment.Server
}

// Sandbox returns the options that a seat's next turn would open its sandbox
// with. It makes the workspace if that is missing.
func (site Site) Sandbox(ctx context.Context, name string) (sandbox.Options, error) {
	s, err := site.Find(name)
	if err != nil {
		return sandbox.Options{}, err
	}
	sp, err := site.prepare(ctx, s)
	if err != nil {
		return sandbox.Options{}, fmt.Errorf("seat %s cannot start: %w", s.Key, err)
	}
	if site.outdated(s) {
		sp.options.Layers[0].Warn("environment", "%s", outdatedNote)
	}
	return sp.options, nil
}

// Trial returns the options with which a turn would open the sandbox of a stub
// seat that has this environment from its operator. Nothing is recorded.
func (site Site) Trial(e *environment.Environment) (sandbox.Options, error) {
	sp, err := site.resolve(&Seat{Key: "usher-trial", Record: Record{Adapter: Stub, Environment: e}})
	if err != nil {
		return sandbox.Options{}, err
	}
	return sp.options, nil
}

// open builds a seat's sandbox. forTurn adds what one turn needs, and is nil
// for a sandbox that only shows that the seat can start.
func (site Site) open(ctx context.Context, s *Seat, forTurn func(*spawn)) (*spawn, *sandbox.Sandbox, error) {
	sp, err := site.prepare(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	if forTurn != nil {
		forTurn(sp)
	}
	sb, err := sandbox.Open(ctx, sp.options)
	if err == nil && sb.Workspace() != sp.options.Workspace {
		return nil, nil, errors.Join(fmt.Errorf("the workspace %s became a link while its jail was being built", sp.options.Workspace), sb.Close())
	}
	return sp, sb, err
}

func (site Site) prepare(ctx context.Context, s *Seat) (*spawn, error) {
	sp, err := site.resolve(s)
	if err != nil {
		return nil, err
	}
	if sp.Environment.HasRepository() {
		return sp, site.makeClone(ctx, sp)
	}
	return sp, site.makeWorkspace(ctx, sp)
}

func (site Site) resolve(s *Seat) (*spawn, error) {
	adapter, err := site.Adapter(s.Adapter)
	if err != nil {
		return nil, err
	}
	launch, err := site.admit(s)
	if err != nil {
		return nil, err
	}
	e, confinement, paths, layer := launch.Environment, launch.Confinement, launch.Paths, launch.Layer
	sp := &spawn{Launch: launch, adapter: adapter, turn: agent.Turn{Model: e.Model, Effort: e.Effort, Public: confinement.Floor}}
	if adapter.TakesMCP {
		sp.servers, sp.turn.Skills = e.MCP, paths.Skills
		layer.Rules = append(layer.Rules, readRules("skills.claude", paths.Skills)...)
		layer.Notes = append(layer.Notes, serverNotes(e.MCP)...)
	} else if len(e.MCP)+len(paths.Skills) > 0 {
		layer.Warn("environment", "%s takes no MCP servers or skills, so those have no effect", adapter.Name)
	}
	if e.HasRepository() {
		denies, err := site.checkoutDenies(paths.Repository, paths.Workspace)
		if err != nil {
			return nil, err
		}
		layer.Rules = append(layer.Rules, denies...)
	}
	sp.options = sandbox.Options{
		FrontEnd: "seat", Seat: s.Key, Agent: adapter.Name, Command: adapter.Command(), Environ: withIdentity(withoutTokens(site.Env), s),
		Workspace: paths.Workspace, Layers: []policy.Layer{layer}, Registries: e.Sandbox.Network.AllowRegistries,
		Unconfined: !confinement.Confined, ReadOnly: confinement.Access == environment.ModeReadOnly, Backend: confinement.Backend,
	}
	sp.options.Secrets = e.Secrets
	if r := e.Repository; r != nil && r.Remote != "" {
		sp.options.OriginURL, sp.options.AllowRemote, sp.options.AllowPush = r.Remote, []string{clone.Remote}, r.Push
	}
	if hasShell := adapter.TakesMCP && !confinement.Floor; hasShell && confinement.Confined {
		sp.options.MaxProcesses = processLimit()
	}
	if p := e.Provider; p != nil {
		sp.options.Provider = &agent.Provider{ID: p.ID, BaseURL: p.BaseURL, KeyFile: paths.KeyFile, API: p.API, Model: e.Model, Models: p.Models}
		if err := adapter.CheckProvider(sp.options.Provider); err != nil {
			return nil, err
		}
	}
	return sp, adapter.Check(sp.turn)
}

// serverNotes has explain say how each MCP server is served, or why it is not.
func serverNotes(servers []environment.Server) []policy.Note {
	var notes []policy.Note
	for _, rule := range mcpgateway.Describe(servers) {
		note := policy.Note{Level: policy.Info, Source: rule.Source, Message: "MCP server " + rule.Target + ": " + cmp.Or(rule.Reason, rule.Detail)}
		if !rule.Active() {
			note.Level = policy.Warning
		}
		notes = append(notes, note)
	}
	return notes
}

func readRules(field string, paths []string) []policy.Rule {
	var rules []policy.Rule
	for _, path := range paths {
		rules = append(rules, policy.Rule{Kind: policy.Read, Target: path, Source: "environment: " + field, NoFollow: true, Additive: true, Required: true})
	}
	return rules
}

// withoutTokens keeps the instance's tokens even from an unconfined agent, and
// from a server entry that names them.
func withoutTokens(env dirs.Environ) dirs.Environ {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, environment.VarAgentToken+"=") || strings.HasPrefix(entry, "COMMONLY_TOKEN=")
	})
}
