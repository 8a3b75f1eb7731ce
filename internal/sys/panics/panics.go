// Package panics confines a bug to the connection or seat that met it, since
// one usher process can hold many sandboxes.
package panics

import (
	"fmt"
	"runtime/debug"
)

// An Error is a recovered panic.
type Error struct {
	Value string
	Stack string // for a log, not for a peer
}

func (e *Error) Error() string { return "a bug in usher: " + e.Value + "; please report it" }

// Recover stops a panic and hands it to report. It must be deferred directly.
func Recover(report func(*Error)) {
	if value := recover(); value != nil {
		report(&Error{Value: fmt.Sprint(value), Stack: string(debug.Stack())})
	}
}

// Catch returns what f returns, or an *Error if f panics.
func Catch(f func() error) (err error) {
	defer Recover(func(bug *Error) { err = bug })
	return f()
}
