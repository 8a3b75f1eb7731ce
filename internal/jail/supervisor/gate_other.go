//go:build unix && !linux

package supervisor

import (
	"os"

	"github.com/usher/usher/internal/jail"
)

type gateState struct{}

func (s *server) apply(plan jail.Plan) error { return s.confiner.Apply(plan) }

func forking() (done func()) { return func() {} }

func (s *server) listen(port int) ([]*os.File, error) { return listen(port) }

func (s *server) addTerminal(*os.File) {}
