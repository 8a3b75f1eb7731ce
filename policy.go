package usher

import (
	"context"
	"fmt"
)

// A Kind says what a grant, a rule or a request is about.
type Kind string

// The kinds that a running sandbox can be given. Rules and requests have others too.
const (
	Write Kind = "write" // a directory, to read and change
	Read  Kind = "read"  // a directory, to read
	Host  Kind = "host"  // HOST or HOST:PORT
)

// Grant widens this sandbox until it ends, and returns once that is in force.
// Other sandboxes are not changed, and nothing is saved. With bubblewrap and on
// macOS, a directory reaches only the commands that start afterwards.
func (s *Sandbox) Grant(ctx context.Context, kind Kind, target string) error {
	return s.change(ctx, "add", kind, target)
}

// Revoke takes a grant from this sandbox, and from the commands that run in it.
// A directory is taken whole, whichever kind is named.
func (s *Sandbox) Revoke(ctx context.Context, kind Kind, target string) error {
	return s.change(ctx, "remove", kind, target)
}

type changeParams struct {
	Path     string `json:"path,omitempty"`
	Host     string `json:"host,omitempty"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	Only     bool   `json:"only"`
}

func (s *Sandbox) change(ctx context.Context, verb string, kind Kind, target string) error {
	switch kind {
	case Write, Read:
		return s.server.call(ctx, "dirs/"+verb, changeParams{Path: target, ReadOnly: kind == Read, Only: true}, nil)
	case Host:
		return s.server.call(ctx, "hosts/"+verb, changeParams{Host: target, Only: true}, nil)
	}
	return unknownKind(kind)
}

func unknownKind(kind Kind) error {
	return &RefusedError{fmt.Sprintf("the kind is %q; use Write, Read or Host", kind)}
}

// A Policy is what a sandbox may do.
type Policy struct {
	Backend  string
	Confined bool
	Digest   string // changes with any rule
	Rules    []Rule
	Notes    []Note
}

// A Rule is one line of usher explain.
type Rule struct {
	Kind   Kind
	Target string
	Source string // a flag, FILE:LINE:COLUMN, or the name of a default
	Status string // "enforced", "watched" or "ignored"
	Reason string // why it is not enforced
	Detail string
}

// A Note tells of something that does not work as it was written.
type Note struct{ Level, Source, Message string }

// Explain returns the policy in force.
func (s *Sandbox) Explain(ctx context.Context) (policy Policy, err error) {
	err = s.server.call(ctx, "policy/explain", struct{}{}, &policy)
	return policy, err
}

// A Decision says whether one access is allowed.
type Decision struct {
	Allowed bool
	Rule    *Rule // nil if none speaks of it
	Reason  string
	Hint    string // how to get the other answer
}

// Why decides one access, without trying it.
func (s *Sandbox) Why(ctx context.Context, kind Kind, target string) (decision Decision, err error) {
	access, known := map[Kind]string{Write: "write", Read: "read", Host: "net"}[kind]
	if !known {
		return decision, unknownKind(kind)
	}
	err = s.server.call(ctx, "policy/why", map[string]string{"access": access, "target": target}, &decision)
	return decision, err
}
