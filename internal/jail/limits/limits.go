// Package limits has the kernel bound the processes and memory of a sandbox.
// It changes nothing that applies to the rest of the machine.
package limits

import (
	"errors"
	"fmt"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/janitor"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/wire"
)

// A Set is the limits of one sandbox.
type Set struct {
	Bounds jail.Bounds

	writable []policy.Rule
	groups   map[string]string // the control group that was made in each parent
	janitor  janitor.Janitor
}

// Open prepares a policy's limits, or names the rule that cannot be enforced.
func Open(p *policy.Policy) (*Set, error) {
	s := &Set{writable: p.Active(policy.Write)}
	for _, resource := range []policy.Resource{policy.Processes, policy.Memory} {
		amount := p.Limit(resource)
		if amount == 0 {
			continue
		}
		if _, err := s.add(resource, amount); err != nil {
			s.Close()
			for _, r := range p.Active(policy.Limit) {
				if bounded, _ := r.Limit(); bounded == resource {
					return nil, fmt.Errorf("%s: the limit %s cannot be enforced here, so nothing was started: %w", r.Source, r.Target, err)
				}
			}
			return nil, err
		}
	}
	return s, nil
}

// Try names the means by which a resource can be limited here, by trying.
func Try(resource policy.Resource) (string, error) {
	const generous = 1 << 20
	s := new(Set)
	means, err := s.add(resource, generous)
	return means, errors.Join(err, s.Close())
}

// Close removes the control groups. The jail must have ended.
func (s *Set) Close() error {
	wire.CloseAll(s.Bounds.Groups)
	return s.janitor.Close()
}
