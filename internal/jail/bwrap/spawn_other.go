//go:build !linux

package bwrap

import "github.com/usher/usher/internal/jail"

// Spawn implements jail.Backend.
func (Backend) Spawn() (jail.Jail, error) {
	return nil, &jail.UnavailableError{Cause: "it works only on Linux"}
}
