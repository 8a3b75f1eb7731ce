// Package native is the Linux backend that needs no other program. usher runs
// itself as the first process of new namespaces, builds the root from a plan,
// and keeps a view of the machine's files from which to mount later grants.
package native

import (
	"fmt"

	"github.com/usher/usher/internal/policy"
)

// Backend implements jail.Backend.
type Backend struct{}

// Name implements jail.Backend.
func (Backend) Name() string { return "native" }

// Check implements jail.Backend.
func (Backend) Check(p *policy.Policy) error {
	for _, r := range p.Active(policy.Limit) {
		return fmt.Errorf("%s: the native backend cannot limit %s", r.Source, r.Target)
	}
	return nil
}
