package sandbox

import (
	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/resolve"
)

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
	return &Preview{Policy: r.Policy, Report: r.Report(b.Name()), Self: resolve.SelfInside(), resolved: r}, j.Close()
}

// WhyNet decides one connection.
func (p *Preview) WhyNet(host string) (policy.Decision, error) { return p.resolved.WhyNet(host) }

// Explain reports the policy that Open would enforce. It fails where Open would.
func Explain(opts Options) (Report, error) {
	p, err := NewPreview(opts)
	if err != nil {
		return Report{}, err
	}
	return p.Report, nil
}

// WhyPath decides one access to a path under the policy that Open would
// enforce. A relative path starts at the workspace.
func WhyPath(opts Options, write bool, typed string) (policy.Decision, error) {
	r, err := resolve.Preview(opts)
	if err != nil {
		return policy.Decision{}, err
	}
	return r.WhyPath(write, typed), nil
}

// WhyNet decides one connection under the policy that Open would enforce.
func WhyNet(opts Options, host string) (policy.Decision, error) {
	r, err := resolve.Preview(opts)
	if err != nil {
		return policy.Decision{}, err
	}
	return r.WhyNet(host)
}

// Why decides one access under the policy that Open would enforce.
func Why(opts Options, q Question) (answer Answer, err error) {
	if q.Access == "net" {
		answer.Decision, err = WhyNet(opts, q.Target)
	} else {
		answer.Decision, err = WhyPath(opts, q.Access == "write", q.Target)
	}
	return answer, err
}
