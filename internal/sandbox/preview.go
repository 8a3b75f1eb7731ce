package sandbox

import (
	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/policy"
)

// AskMethod is the HTTP method that gets the proxy's decision, and no more.
const AskMethod = egress.AskMethod

// A Preview is the policy that Open would enforce, for many questions at once.
type Preview struct {
	*policy.Policy
	Report Report
	// Self is where commands will find usher's own program.
	Self string

	declared *declaration
	resolved *resolution
}

// NewPreview resolves the policy. It fails where Open would.
func NewPreview(opts Options) (*Preview, error) {
	d, r, err := preview(opts)
	if err != nil {
		return nil, err
	}
	backend, err := d.probe(r.Policy)
	if err != nil {
		return nil, err
	}
	return &Preview{Policy: r.Policy, Report: d.report(r, backend), Self: selfInside(), declared: d, resolved: r}, nil
}

// WhyNet decides one connection.
func (p *Preview) WhyNet(host string) (policy.Decision, error) {
	return p.declared.whyNet(p.resolved, host)
}
