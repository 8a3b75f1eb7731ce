package seat

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/usher/usher/internal/commonly"
	"github.com/usher/usher/internal/environment"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
)

// State returns the report on a seat that is not running.
func (s *Seat) State() commonly.SeatState {
	state := commonly.SeatState{Identity: s.Identity, State: commonly.StateStopped, Phase: commonly.PhaseStopped, Adapter: s.Adapter}
	if e := s.Environment; e != nil {
		state.Model, state.Effort = e.Model, e.Effort
	}
	return state
}

// Declared sums up what an environment asks for.
func Declared(e *environment.Environment) *commonly.Confinement {
	if e == nil {
		return nil
	}
	box := e.Sandbox
	c := commonly.Confinement{
		Trust: string(box.Trust), Mode: string(box.Mode), Servers: names(e.MCP),
		Read: box.Filesystem.ReadOutside, Write: box.Filesystem.WriteOutside, Hosts: box.Network.AllowHosts,
	}
	if e.Workspace.Path != "" {
		c.Write = slices.Concat([]string{e.Workspace.Path}, c.Write)
	}
	if box.Network.Policy == environment.Unrestricted {
		c.Hosts = slices.Concat([]string{"*"}, c.Hosts)
	}
	return brief(c)
}

// enforced sums up a policy. It reads the rules that the jail is built from,
// not the declaration, so that a difference between the two shows.
func (sp *spawn) enforced(report sandbox.Report, servers []string) *commonly.Confinement {
	if !report.Confined {
		return brief(commonly.Confinement{Mode: string(environment.ModeNone), Servers: servers})
	}
	c := commonly.Confinement{Mode: string(sp.confinement.Access), Servers: servers}
	if sp.confinement.Access == environment.ModeWorkspace {
		c.Mode = cmp.Or(sp.confinement.Backend, c.Mode)
	}
	if sp.turn.Public {
		c.Trust = string(environment.TrustPublic)
	}
	lists := map[policy.Kind]*[]string{policy.Write: &c.Write, policy.Read: &c.Read, policy.Host: &c.Hosts}
	for _, rule := range report.Rules {
		own := rule.Origin != policy.Builtin || rule.Target == report.Workspace
		if list := lists[rule.Kind]; list != nil && own && rule.Status == policy.Enforced {
			*list = append(*list, rule.Target)
		}
	}
	return brief(c)
}

// warnings returns what does not work as it was declared. That a seat is
// unconfined is said elsewhere, in words that fit a seat.
func warnings(sb *sandbox.Sandbox) []policy.Note {
	return slices.DeleteFunc(sb.Policy().Notes(), func(note policy.Note) bool { return note.Level == policy.Info })
}

func names(servers []environment.Server) []string {
	var all []string
	for _, s := range servers {
		all = append(all, s.Name)
	}
	return all
}

// brief bounds a summary, which travels with heartbeats.
func brief(c commonly.Confinement) *commonly.Confinement {
	const most = 20
	for _, list := range []*[]string{&c.Write, &c.Read, &c.Hosts, &c.Servers} {
		var short []string
		for _, item := range (*list)[:min(len(*list), most)] {
			short = append(short, commonly.Line(item))
		}
		if more := len(*list) - most; more > 0 {
			short = append(short, fmt.Sprintf("and %d more", more))
		}
		*list = short
	}
	return &c
}
