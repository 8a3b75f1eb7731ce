//go:build !linux

package gate

import "errors"

// Available says why the gate cannot run on this machine.
func Available() error { return errors.New("it works only on Linux") }
