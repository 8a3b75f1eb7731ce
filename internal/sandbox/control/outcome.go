package control

import "github.com/usher/usher/internal/policy"

// An Outcome is a grant.Outcome on its way between processes.
type Outcome struct {
	Kind      policy.Kind
	Remove    bool
	Targets   []string
	File      string
	Sandboxes []Reach
	Notes     []string
}
