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
	"github.com/usher/usher/internal/dirs"
	"github.com/usher/usher/internal/environment"
	"github.com/usher/usher/internal/gateway"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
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

// A spawn is a declaration resolved for one launch. The workspace, the jail
// and the agent's arguments all come from this one value.
type spawn struct {
	adapter     *agent.Adapter
	confinement environment.Confinement
	options     sandbox.Options
	turn        agent.Turn // all but the prompt, session and servers
	servers     []environment.Server
	seed        []string
	origin      policy.Origin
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

func (site Site) open(ctx context.Context, s *Seat) (*spawn, *sandbox.Sandbox, error) {
	sp, err := site.prepare(ctx, s)
	if err != nil {
		return nil, nil, err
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
	return sp, site.makeWorkspace(ctx, sp)
}

func (site Site) resolve(s *Seat) (*spawn, error) {
	adapter, err := agent.Lookup(s.Adapter)
	if err != nil {
		return nil, err
	}
	if err := adapter.Installed(site.Env); err != nil {
		return nil, err
	}
	e := s.effective()
	confinement, err := e.Confinement()
	if err != nil {
		return nil, err
	}
	paths, err := site.locate(s)
	if err != nil {
		return nil, err
	}
	layer := e.Layer(paths, s.Derived() || s.Inherited())
	sp := &spawn{
		adapter: adapter, confinement: confinement, seed: paths.Seed, origin: layer.Origin,
		turn: agent.Turn{Model: e.Model, Effort: e.Effort, Public: confinement.Floor},
	}
	if adapter.TakesMCP {
		sp.servers, sp.turn.Skills = e.MCP, paths.Skills
		layer.Rules = append(layer.Rules, readRules("skills.claude", paths.Skills)...)
		layer.Notes = append(layer.Notes, serverNotes(e.MCP)...)
	} else if len(e.MCP)+len(paths.Skills) > 0 {
		layer.Warn("environment", "%s takes no MCP servers or skills, so those have no effect", adapter.Name)
	}
	sp.options = sandbox.Options{
		Host: "seat", Seat: s.Key, Agent: adapter.Name, Command: adapter.Command(), Environ: withoutTokens(site.Env),
		Workspace: paths.Workspace, Layers: []policy.Layer{layer},
		Unconfined: !confinement.Confined, ReadOnly: confinement.Access == environment.ModeReadOnly, Backend: confinement.Backend,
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

// effective returns the environment that a seat runs under, which is never nil.
// The baseline holds even for a record that no daemon has healed.
func (s *Seat) effective() *environment.Environment {
	derived := s.Derived()
	e := *cmp.Or(environment.Baseline(s.Environment, s.Adapter, derived), new(environment.Environment))
	if s.Adapter == Stub && (derived || s.Inherited()) && !declaresSandbox(&e) {
		e.Sandbox.Mode = environment.ModeWorkspace // the stub has no baseline, yet nothing of its seat runs unconfined
	}
	return &e
}

func declaresSandbox(e *environment.Environment) bool {
	return e != nil && (e.Sandbox.Trust != "" || e.Sandbox.Mode != "" && e.Sandbox.Mode != environment.ModeNone)
}

// locate follows the environment's links, and has the guard judge where they
// lead now unless the operator wrote it.
func (site Site) locate(s *Seat) (environment.Paths, error) {
	if !s.Derived() && !s.Inherited() {
		return s.Environment.Locate(site.paths(s))
	}
	allow, err := site.Allowance()
	if err != nil {
		return environment.Paths{}, err
	}
	verdict, err := site.Recheck(s, allow)
	if err == nil && len(verdict.Refusals) > 0 {
		what := "the server's declaration is no longer allowed"
		if s.Inherited() {
			what = "the environment in its record needs approval"
		}
		err = fmt.Errorf("%s: %s; see `usher daemon approve %s`", what, verdict.Refusals[0], s.Key)
	}
	return verdict.Paths, err
}

// serverNotes has explain say how each MCP server is served, or why it is not.
func serverNotes(servers []environment.Server) []policy.Note {
	var notes []policy.Note
	for _, rule := range gateway.Describe(servers) {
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
		rules = append(rules, policy.Rule{Kind: policy.Read, Target: path, Source: "environment: " + field, Pinned: true, Additive: true, Required: true})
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
