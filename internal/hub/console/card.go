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
	status
	Adapter, Model string
	NoShell        bool
	Warnings       []string
	Rows           []comparison
	Enforcing      bool
	Stale          bool // the report is from a machine that has since gone quiet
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
	c := card{Seat: s, status: statusOf(s), Adapter: s.Runtime.Adapter, Model: s.Runtime.Model}
	env, _ := environment.ParseStored([]byte(s.Environment)) // the daemon reports a bad one
	if env != nil && env.Model != "" && env.Model != c.Model {
		if c.Model != "" {
			c.Warnings = append(c.Warnings, "The environment's model, "+env.Model+", is used in place of "+c.Model+". Remove it there to use the other.")
		}
		c.Model = env.Model
	}
	if r := s.Report; r != nil && r.Enforced != nil { // what runs, which a refusal keeps as it was
		c.Adapter, c.Model, c.NoShell = cmp.Or(r.Adapter, c.Adapter), r.Model, r.Enforced.Trust != ""
		c.Warnings = append(c.Warnings, r.Warnings...)
	}
	if !s.Managed {
		return c
	}
	var declared, enforced commonly.Confinement
	if env != nil {
		declared = env.Summary()
	}
	refused := s.Report != nil && len(s.Report.Refusals) > 0
	if c.Enforcing = s.Report != nil && s.Report.Enforced != nil; c.Enforcing {
		enforced, c.Stale = *s.Report.Enforced, !heardFrom(s) || s.Report.State != commonly.StateRunning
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
	if declared.Repository+enforced.Repository != "" {
		add("Repository", "none", cloneWords(declared), cloneWords(enforced))
		add("Pushes", "nothing", declared.Push, enforced.Push)
	}
	add("Writes", "nothing", declared.Write, enforced.Write)
	if len(declared.Read)+len(enforced.Read) > 0 {
		add("Reads", "nothing more", declared.Read, enforced.Read)
	}
	add("Network", "closed", declared.Hosts, enforced.Hosts)
	if len(declared.Secrets)+len(enforced.Secrets) > 0 {
		add("Secrets", "none", declared.Secrets, enforced.Secrets)
	}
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

func cloneWords(c commonly.Confinement) []string {
	return slices.DeleteFunc([]string{c.Repository, c.Branch}, func(word string) bool { return word == "" })
}
