package seat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
	if r := sp.Environment.Repository; r != nil {
		c.Repository, c.Branch, c.Push = r.Path, branchOf(sp.options.Seat, r), r.Push
		if r.Remote != "" {
			c.Hosts = []string{r.Remote}
		}
	}
	c.Secrets = sp.Environment.Secrets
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
func warnings(sb *sandbox.Sandbox, report sandbox.Report) []string {
	var lines []string
	for _, note := range sb.Policy().Notes() {
		if note.Level != policy.Info {
			lines = append(lines, note.Source+": "+note.Message)
		}
	}
	for _, rule := range report.Rules {
		said := slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, rule.Reason) })
		if !rule.Active() && strings.HasPrefix(rule.Source, "environment: ") && !said {
			lines = append(lines, fmt.Sprintf("%s: %s has no effect: %s", rule.Source, rule.Target, rule.Reason))
		}
	}
	return lines
}

// heartbeatItems bounds each list in a heartbeat.
const heartbeatItems = 20

// truncate bounds a summary, which travels with heartbeats.
func truncate(c commonly.Confinement) *commonly.Confinement {
	for _, list := range []*[]string{&c.Write, &c.Read, &c.Hosts, &c.Servers, &c.Push, &c.Secrets} {
		*list = brief(*list)
	}
	c.Repository = printable.Line(c.Repository)
	return &c
}

func brief(list []string) (short []string) {
	for _, item := range list[:min(len(list), heartbeatItems)] {
		short = append(short, printable.Line(item))
	}
	if more := len(list) - heartbeatItems; more > 0 {
		short = append(short, fmt.Sprintf("and %d more", more))
	}
	return short
}
