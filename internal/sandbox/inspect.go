package sandbox

import (
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
)

// Report returns the policy in force.
func (s *Sandbox) Report() Report {
	r := s.resolved.Load()
	report := r.Report(s.backend.Name())
	report.Sandbox = s.name
	problems, outdated := s.watcher.Problems(), plans(s.jail.Outdated())
	for i, rule := range report.Rules {
		denies := rule.Kind == policy.Hide || rule.Kind == policy.Protect
		if denies && rule.Status == policy.Enforced && r.Exposes(rule.Kind, rule.Target) && outdated.allow(rule.Target, rule.Kind == policy.Protect) {
			report.Rules[i].Status, report.Rules[i].Reason = policy.Watched, "commands that were already running can still reach it; restart them"
		}
	}
	if len(outdated) > 0 {
		problems = append(problems, "some commands still run under an earlier policy; restart them")
	}
	for _, problem := range problems {
		report.Notes = append(report.Notes, policy.Note{Level: policy.Warning, Source: "running", Message: problem})
	}
	return report
}

// WhyPath decides one access to a path under the policy in force. A relative
// path starts at the workspace.
func (s *Sandbox) WhyPath(write bool, typed string) policy.Decision {
	verdict := s.resolved.Load().WhyPath(write, typed)
	at := paths.Find(s.at.Dirs.Abs(typed, s.at.StartDir())).Path
	if !verdict.Allowed && plans(s.jail.Outdated()).allow(at, write) {
		return policy.Decision{
			Allowed: true, Rule: verdict.Rule, Hint: "to deny it, restart them",
			Reason: "commands that were already running keep the access they had; for later ones, " + verdict.Reason,
		}
	}
	return s.qualify(verdict)
}

// qualify adds to a verdict whatever puts it in doubt.
func (s *Sandbox) qualify(verdict policy.Decision) policy.Decision {
	for _, problem := range s.watcher.Problems() {
		verdict.Reason += "; but " + problem
	}
	return verdict
}

// WhyNet decides one connection under the policy in force.
func (s *Sandbox) WhyNet(host string) (policy.Decision, error) {
	verdict, err := s.resolved.Load().WhyNet(host)
	return s.qualify(verdict), err
}
