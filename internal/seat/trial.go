package seat

import (
	"github.com/usher/usher/internal/environment"
	"github.com/usher/usher/internal/sandbox"
)

// Trial returns the options with which a turn would open the sandbox of a stub
// seat that has this environment from its operator. Nothing is recorded.
func (site Site) Trial(e *environment.Environment) (sandbox.Options, error) {
	s := &Seat{Key: "usher-trial"}
	s.Adapter, s.Environment = "stub", e
	sp, err := site.resolve(s)
	if err != nil {
		return sandbox.Options{}, err
	}
	return sp.options, nil
}
