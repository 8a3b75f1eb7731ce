//go:build unix

package supervisor

import (
	"os"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/reexec"
)

const unconfinedHelper reexec.Helper = "unconfined"

func init() {
	unconfinedHelper.Handle(func([]string) int {
		return Main(Config{Self: os.Args[0], Walls: func() (Walls, error) { return NoWalls{}, nil }})
	})
}

// Unconfined is the backend for when the user has turned confinement off.
// It supervises commands and enforces nothing.
type Unconfined struct{}

// Name implements jail.Backend.
func (Unconfined) Name() string { return "none" }

// Gaps implements jail.Backend. Nothing is claimed, so nothing is missing.
func (Unconfined) Gaps() []jail.Gap { return nil }

// Check implements jail.Backend.
func (Unconfined) Check(*policy.Policy) error { return nil }

// Spawn implements jail.Backend.
func (Unconfined) Spawn() (jail.Jail, error) {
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

// NoWalls is the Walls of a supervisor that has none of its own to build.
type NoWalls struct{}

// Apply implements Walls.
func (NoWalls) Apply(jail.Plan) error { return nil }

// Wrap implements Walls.
func (NoWalls) Wrap(program string, argv []string) (string, []string) { return program, argv }

// Remove implements Walls.
func (NoWalls) Remove(path string) { RemoveStale(path) }
