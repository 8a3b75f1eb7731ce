package seat

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

// State returns the report on a seat that is not running.
func (s *Seat) State() commonly.SeatState {
	state := commonly.SeatState{Identity: s.Identity, State: commonly.StateStopped, Phase: commonly.PhaseStopped, Adapter: s.Adapter}
	if e := s.Environment; e != nil {
		state.Model, state.Effort = e.Model, e.Effort
	}
	return state
}

// enforced sums up a policy. It reads the rules that the jail is built from,
// not the declaration, so that a difference between the two shows.
func (sp *spawn) enforced(report sandbox.Report, servers []string) *commonly.Confinement {
	if !report.Confined {
		return truncate(commonly.Confinement{Mode: string(environment.ModeNone), Servers: servers})
	}
	c := commonly.Confinement{Mode: string(sp.Confinement.Access), Servers: servers}
	if sp.Confinement.Access == environment.ModeWorkspace {
		c.Mode = cmp.Or(sp.Confinement.Backend, c.Mode)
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
	return truncate(c)
}

// warnings returns what does not work as it was declared. That a seat is
// unconfined is said elsewhere, in words that fit a seat.
func warnings(sb *sandbox.Sandbox) []policy.Note {
	return slices.DeleteFunc(sb.Policy().Notes(), func(note policy.Note) bool { return note.Level == policy.Info })
}

// heartbeatItems bounds each list in a heartbeat.
const heartbeatItems = 20

// truncate bounds a summary, which travels with heartbeats.
func truncate(c commonly.Confinement) *commonly.Confinement {
	for _, list := range []*[]string{&c.Write, &c.Read, &c.Hosts, &c.Servers} {
		var short []string
		for _, item := range (*list)[:min(len(*list), heartbeatItems)] {
			short = append(short, printable.Line(item))
		}
		if more := len(*list) - heartbeatItems; more > 0 {
			short = append(short, fmt.Sprintf("and %d more", more))
		}
		*list = short
	}
	return &c
}
