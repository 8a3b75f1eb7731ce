//go:build !linux

package landlock

import (
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
)

// Spawn implements backend.Backend.
func (Backend) Spawn() (backend.Jail, error) {
	return nil, &jail.UnavailableError{Cause: "it works only on Linux"}
}
