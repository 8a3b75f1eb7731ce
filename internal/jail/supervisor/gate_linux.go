package supervisor

import (
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/gate"
)

type gateState struct{ gate *gate.Gate }

// apply makes the mounts and the gate match a plan. Between the two, what
// either plan denies by name is denied.
func (s *server) apply(plan jail.Plan) error {
	if plan.Names == nil {
		return s.confiner.Apply(plan)
	}
	if s.gate != nil {
		s.gate.Transition(plan.Names)
		defer s.gate.Update(plan.Names)
		return s.confiner.Apply(plan)
	}
	if err := s.confiner.Apply(plan); err != nil {
		return err
	}
	g := gate.New(gate.Config{Names: plan.Names, Ask: s.questions.ask})
	err := s.commands.spawner.do(func() error {
		if err := g.Ruleset().Restrict(); err != nil {
			return err
		}
		return g.Filter()
	})
	if err == nil {
		s.gate = g
		g.Serve()
	}
	return err
}

// forking keeps the gate off a child that still shares our memory.
func forking() (done func()) {
	gate.Forking.Lock()
	gate.Steady.RLock()
	return func() {
		gate.Steady.RUnlock()
		gate.Forking.Unlock()
	}
}
