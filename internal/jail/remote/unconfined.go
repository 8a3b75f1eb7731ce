//go:build unix

package remote

import (
	"os"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/supervisor"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/reexec"
)

const unconfinedHelper reexec.Helper = "unconfined"

func init() {
	unconfinedHelper.Handle(func([]string) int {
		return supervisor.Main(supervisor.Config{Self: os.Args[0], Confiner: func() (supervisor.Confiner, error) { return supervisor.NoConfiner{}, nil }})
	})
}

// Unconfined is the backend for when the user has turned confinement off.
// It supervises commands and enforces nothing.
type Unconfined struct{}

// Name implements backend.Backend.
func (Unconfined) Name() string { return "none" }

// Gaps implements backend.Backend. Nothing is claimed, so nothing is missing.
func (Unconfined) Gaps() []jail.Gap { return nil }

// Check implements backend.Backend.
func (Unconfined) Check(*policy.Policy) error { return nil }

// Spawn implements backend.Backend.
func (Unconfined) Spawn() (backend.Jail, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	j, err := Spawn(Launch{Program: self, Argv: []string{self, unconfinedHelper.Arg()}, Self: self})
	if err != nil {
		return nil, err
	}
	return j, nil
}
