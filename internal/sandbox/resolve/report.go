package resolve

import (
	"slices"

	"github.com/usher/usher/internal/policy"
)

// A Report is a policy as usher shows it.
type Report struct {
	Version   int    `json:"version"`
	Sandbox   string `json:"sandbox,omitempty"` // if it is of one that runs
	Backend   string `json:"backend"`           // "none" when nothing is confined
	Digest    string `json:"digest"`
	Workspace string `json:"workspace"`
	Confined  bool   `json:"confined"`
	Agent     string `json:"agent,omitempty"`
	// Private lists the directories of which the sandbox has its own.
	Private []string      `json:"private"`
	Rules   []policy.Rule `json:"rules"`
	Notes   []policy.Note `json:"notes"`
	// Home is shown as ~ in the text.
	Home string `json:"-"`
}

// Warnings returns what a launch should tell the user.
func (r *Resolution) Warnings() []policy.Note {
	return slices.DeleteFunc(append(r.unconfinedNote(), r.Notes()...), func(n policy.Note) bool { return n.Level == policy.Info })
}

func (d *Declaration) unconfinedNote() []policy.Note {
	if d.UnconfinedBy == "" {
		return []policy.Note{}
	}
	return []policy.Note{{Level: policy.Warning, Source: d.UnconfinedBy, Message: "confinement is off: commands run unconfined, with all your access", Rank: policy.Grave, Repeat: true}}
}

// Report returns the policy as usher shows it.
func (r *Resolution) Report(backend string) Report {
	report := Report{
		Version: 1, Backend: backend, Digest: r.Digest(), Workspace: r.StartDir(), Confined: r.UnconfinedBy == "",
		Private: []string{}, Notes: append(r.unconfinedNote(), r.Notes()...), Home: r.Home,
	}
	if r.Agent != nil {
		report.Agent = r.Agent.Adapter.Name
	}
	for _, rule := range r.Rules() {
		if !report.Confined && rule.Active() {
			rule = rule.Ignore("nothing is confined")
		}
		report.Rules = append(report.Rules, rule)
		if !rule.Active() || rule.Kind.IsGrant() {
			continue
		}
		for _, at := range rule.Matches { // even if the pattern is only watched, these are covered
			report.Rules = append(report.Rules, policy.Rule{
				Kind: rule.Kind, Target: at, Source: rule.Source, Origin: rule.Origin, Status: policy.Enforced, Detail: "matches " + rule.Target,
			})
		}
	}
	for _, dir := range []string{r.Home, policy.TempDir} {
		if access, _ := r.Access(dir); access == policy.Private && report.Confined {
			report.Private = append(report.Private, dir)
		}
	}
	return report
}

// Grants returns the rules of one kind that are in force, one for each target.
func (r Report) Grants(kind policy.Kind) []policy.Rule {
	rules := []policy.Rule{}
	seen := make(map[string]bool)
	for _, rule := range r.Rules {
		if rule.Kind == kind && rule.Active() && !seen[rule.Target] {
			seen[rule.Target], rules = true, append(rules, rule)
		}
	}
	return rules
}
