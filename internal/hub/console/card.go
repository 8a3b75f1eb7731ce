package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
)

// A card shows a seat: what the hub declares, beside what the daemon says it enforces.
type card struct {
	core.Seat
	Status, Tone string // the tone is good, busy, warn, bad or quiet
	Model        string
	Rows         []comparison
	Enforcing    bool
	Stale        bool // the report is from a machine that has since gone quiet
}

type comparison struct {
	Subject            string
	Declared, Enforced []item
	Default            string // what holds when nothing is listed
}

// An item is Unmet if it is declared and the daemon has refused the declaration.
type item struct {
	Text  string
	Unmet bool
}

// Short abridges the path of a seat's own workspace, which is long and always the same.
func (i item) Short() string {
	if _, key, ok := strings.Cut(i.Text, "/usher/workspaces/"); ok {
		return "…/workspaces/" + key
	}
	return i.Text
}

func (c card) urgency() int { return slices.Index([]string{"warn", "bad"}, c.Tone) }

func cardOf(s core.Seat) card {
	c := card{Seat: s, Model: s.Runtime.Model}
	c.Status, c.Tone = statusOf(s)
	if !s.Managed {
		return c
	}
	var declared, enforced commonly.Confinement
	if env, err := environment.ParseStored([]byte(s.Environment)); err == nil && env != nil {
		declared, c.Model = env.Summary(), cmp.Or(c.Model, env.Model)
	}
	refused := s.Report != nil && len(s.Report.Refusals) > 0
	if c.Enforcing = s.Report != nil && s.Report.Enforced != nil; c.Enforcing {
		enforced, c.Stale = *s.Report.Enforced, s.Machine == nil || !core.Online(*s.Machine)
	}
	add := func(subject, usual string, declared, enforced []string) {
		row := comparison{Subject: subject, Default: usual}
		for _, text := range declared {
			row.Declared = append(row.Declared, item{text, refused && !slices.Contains(enforced, text)})
		}
		for _, text := range enforced {
			row.Enforced = append(row.Enforced, item{Text: text})
		}
		c.Rows = append(c.Rows, row)
	}
	add("Sandbox", "unconfined", sandboxWords(declared), sandboxWords(enforced))
	add("Writes", "nothing", declared.Write, enforced.Write)
	if len(declared.Read)+len(enforced.Read) > 0 {
		add("Reads", "nothing more", declared.Read, enforced.Read)
	}
	add("Network", "closed", declared.Hosts, enforced.Hosts)
	add("MCP servers", "none", declared.Servers, enforced.Servers)
	return c
}

func sandboxWords(c commonly.Confinement) (words []string) {
	if c.Mode != "" {
		words = append(words, "mode "+c.Mode)
	}
	if c.Trust != "" {
		words = append(words, "no shell, write or web tool")
	}
	return words
}

func statusOf(s core.Seat) (status, tone string) {
	r := s.Report
	switch {
	case s.Machine == nil:
		return "On no machine", "quiet"
	case !core.Online(*s.Machine):
		return "Machine offline", "warn"
	case r == nil:
		return "Starting", "busy"
	case len(r.Refusals) > 0 || r.Phase == commonly.PhaseRefused:
		return "Refused", "bad"
	case r.Phase == commonly.PhaseBusy:
		return "Working", "busy"
	case r.Phase == commonly.PhaseRetrying:
		return "Retrying", "warn"
	case r.Phase == commonly.PhaseFailed || r.State == commonly.StateCrashed:
		return "Failed", "bad"
	case r.State == commonly.StateRunning:
		return "Ready", "good"
	default:
		return "Stopped", "quiet"
	}
}
