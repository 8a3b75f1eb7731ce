package supervisor

import (
	"errors"
	"os"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/gate"
)

type gateState struct {
	gate   *gate.Gate
	walled bool
}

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
	if err := errors.Join(s.confiner.Apply(plan), s.commands.trees.markSelf()); err != nil {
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
		s.gate, s.walled = g, plan.Names.Wall != nil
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

// listen opens a port for commands. On the machine's loopback it takes a free
// one, to which the gate leads them.
func (s *server) listen(port int) ([]*os.File, error) {
	if !s.walled {
		return listen(port)
	}
	files, err := listen(0)
	if err == nil {
		err = s.gate.AddListener(int(files[0].Fd()), port)
	}
	return files, err
}

func (s *server) addTerminal(master *os.File) {
	if s.walled {
		s.gate.AddTerminal(int(master.Fd()))
	}
}
