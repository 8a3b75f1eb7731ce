package sandbox

import (
	"context"
	"slices"

	"github.com/usher/usher/internal/locate"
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

// preview resolves the policy that Open would enforce.
func preview(opts Options) (*declaration, *resolution, error) {
	s, err := findSite(opts)
	if err != nil {
		return nil, nil, err
	}
	d, err := declare(context.Background(), s, "")
	if err != nil {
		return nil, nil, err
	}
	r, err := d.resolve(locate.New())
	return d, r, err
}

// Explain reports the policy that Open would enforce. It fails where Open would.
func Explain(opts Options) (Report, error) {
	d, r, err := preview(opts)
	if err != nil {
		return Report{}, err
	}
	backend, err := d.probe(r.Policy)
	if err != nil {
		return Report{}, err
	}
	return d.report(r, backend), nil
}

// Report returns the policy in force.
func (s *Sandbox) Report() Report {
	r := s.resolved.Load()
	report := s.declared.Load().report(r, s.backend.Name())
	report.Sandbox = s.name
	doubts, outdated := s.doubts(), plans(s.jail.Outdated())
	for i, rule := range report.Rules {
		denies := rule.Kind == policy.Hide || rule.Kind == policy.Protect
		if denies && rule.Status == policy.Enforced && r.Exposes(rule.Kind, rule.Target) && outdated.allow(rule.Target, rule.Kind == policy.Protect) {
			report.Rules[i].Status, report.Rules[i].Reason = policy.Watched, "commands that were already running can still reach it; restart them"
		}
	}
	if len(outdated) > 0 {
		doubts = append(doubts, "some commands still run under an earlier policy; restart them")
	}
	for _, doubt := range doubts {
		report.Notes = append(report.Notes, policy.Note{Level: policy.Warning, Source: "running", Message: doubt})
	}
	return report
}

// doubts says why the policy may not be all that was declared, if so.
func (s *Sandbox) doubts() (doubts []string) {
	if err := s.unenforced.Load(); err != nil && *err != nil {
		doubts = append(doubts, "not every rule is in force: "+(*err).Error())
	}
	if s.watcher != nil {
		doubts = append(doubts, s.watcher.failures()...)
	}
	return doubts
}

// Warnings returns what a launch should tell the user.
func (s *Sandbox) Warnings() []policy.Note {
	notes := append(s.declared.Load().unconfinedNote(), s.Policy().Notes()...)
	return slices.DeleteFunc(notes, func(n policy.Note) bool { return n.Level == policy.Info })
}

func (d *declaration) unconfinedNote() []policy.Note {
	if d.unconfinedBy == "" {
		return []policy.Note{}
	}
	return []policy.Note{{Level: policy.Warning, Source: d.unconfinedBy, Message: "confinement is off: commands run unconfined, with all your access"}}
}

func (d *declaration) report(r *resolution, backend string) Report {
	report := Report{
		Version: 1, Backend: backend, Digest: r.Digest(), Workspace: d.startDir(), Confined: d.unconfinedBy == "",
		Private: []string{}, Notes: append(d.unconfinedNote(), r.Notes()...), Home: d.home,
	}
	if d.agent != nil {
		report.Agent = d.agent.Adapter.Name
	}
	for _, rule := range r.Rules() {
		if !report.Confined && rule.Active() {
			rule = rule.Ignore("nothing is confined")
		}
		report.Rules = append(report.Rules, rule)
		if rule.Status != policy.Watched {
			continue
		}
		for _, at := range rule.Matches { // the pattern is watched, but these are covered
			report.Rules = append(report.Rules, policy.Rule{
				Kind: rule.Kind, Target: at, Source: rule.Source, Origin: rule.Origin, Status: policy.Enforced, Detail: "matches " + rule.Target,
			})
		}
	}
	for _, dir := range []string{d.home, policy.TempDir} {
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
