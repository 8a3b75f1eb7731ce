// Package native is the Linux backend that needs no other program. usher runs
// itself as the first process of new namespaces, and builds the root there.
package native

import (
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
)

// Backend implements backend.Backend.
type Backend struct{}

// Name implements backend.Backend.
func (Backend) Name() string { return "native" }

// Gaps implements backend.Backend.
func (Backend) Gaps() []jail.Gap { return nil }

// Check implements backend.Backend.
func (Backend) Check(*policy.Policy) error { return nil }
