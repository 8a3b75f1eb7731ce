// Package native is the Linux backend that needs no other program. usher runs
// itself as the first process of new namespaces, builds the root from a plan,
// and keeps a view of the machine's files from which to mount later grants.
package native

import (
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
)

// Backend implements jail.Backend.
type Backend struct{}

// Name implements jail.Backend.
func (Backend) Name() string { return "native" }

// Gaps implements jail.Backend.
func (Backend) Gaps() []jail.Gap { return nil }

// Check implements jail.Backend.
func (Backend) Check(*policy.Policy) error { return nil }
