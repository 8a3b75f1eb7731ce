package sandbox

import (
	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sandbox/resolve"
)

// Report returns the policy in force.
func (s *Sandbox) Report() Report {
	r := s.resolved.Load()
	report := reportOn(r, s.backend.Name())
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

// Wrote reports whether commands can have made the entries of a real directory.
func (s *Sandbox) Wrote(dir string) bool {
	access, _ := s.Policy().Access(paths.Find(dir).Path)
	return access == policy.Writable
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
	return s.Why(Question{Access: "net", Target: host})
}

// Why decides one access of any kind under the policy in force.
func (s *Sandbox) Why(q Question) (policy.Decision, error) {
	if q.Access == "read" || q.Access == "write" {
		return s.WhyPath(q.Access == "write", q.Target), nil
	}
	verdict, err := s.resolved.Load().Why(q.Access, q.Target)
	return s.qualify(verdict), err
}

// AskMethod is the HTTP method that gets the proxy's decision, and no more.
const AskMethod = egress.AskMethod

// A Preview is the policy that Open would enforce, for many questions at once.
type Preview struct {
	*policy.Policy
	Report Report
	// Self is where commands will find usher's own program.
	Self string

	resolved *resolve.Resolution
}

// NewPreview resolves the policy. It fails where Open would.
func NewPreview(opts Options) (*Preview, error) {
	r, err := resolve.Preview(opts)
	if err != nil {
		return nil, err
	}
	// The backend that a launch would use is found by trying.
	b, j, err := confine(&prespawned{}, r, probePlan())
	if err != nil {
		return nil, err
	}
	self := resolve.SelfInside()
	if !Has(b.Name(), jail.PrivatePaths) {
		self, _ = backend.OwnProgram() // the backend has just found it
	}
	return &Preview{Policy: r.Policy, Report: reportOn(r, b.Name()), Self: self, resolved: r}, j.Close()
}

// StandInVariable returns the variable that holds a secret's stand-in, or "".
func (p *Preview) StandInVariable(name string) string {
	for _, s := range p.resolved.Secrets {
		if s.Name == name {
			return s.Variable
		}
	}
	return ""
}

// WhyNet decides one connection.
func (p *Preview) WhyNet(host string) (policy.Decision, error) { return p.resolved.WhyNet(host) }

// WhyPath says whether a path could be read or written.
func (p *Preview) WhyPath(write bool, typed string) policy.Decision {
	return p.resolved.WhyPath(write, typed)
}

// Explain reports the policy that Open would enforce. It fails where Open would.
func Explain(opts Options) (Report, error) {
	p, err := NewPreview(opts)
	if err != nil {
		return Report{}, err
	}
	p.Report.Notes = append(p.Report.Notes, trackedNotes(p.resolved)...)
	return p.Report, nil
}

// Why decides one access under the policy that Open would enforce.
func Why(opts Options, q Question) (answer Answer, err error) {
	r, err := resolve.Preview(opts)
	if err == nil {
		answer.Decision, err = r.Why(q.Access, q.Target)
	}
	return answer, err
}

// reportOn adds to a policy's report how its backend differs from the native one.
func reportOn(r *resolve.Resolution, name string) Report {
	report := r.Report(name)
	for _, gap := range Gaps(name) {
		report.Notes = append(report.Notes, policy.Note{Level: policy.Info, Source: "backend " + name, Message: gap.Instead})
	}
	return report
}
