//go:build unix && !linux

package supervisor

import "github.com/usher/usher/internal/jail"

type gateState struct{}

func (s *server) apply(plan jail.Plan) error { return s.confiner.Apply(plan) }

func forking() (done func()) { return func() {} }
