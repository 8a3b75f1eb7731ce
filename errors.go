package usher

import (
	"errors"
	"strconv"
)

// The errors that errors.Is tells apart. After any of the first three, nothing was run.
var (
	// ErrNotInstalled means that the usher program could not be started.
	ErrNotInstalled = errors.New("usher is not installed; put it on PATH, or name it in Options.Program")
	// ErrVersion means that the usher program lacks something that this package needs.
	ErrVersion = errors.New("the usher program is too old for this package, or speaks another protocol; install the version that is in your go.mod")
	// ErrUnconfined means that a settings file turns confinement off, and Options.Unconfined is not set.
	ErrUnconfined = errors.New("usher's settings turn confinement off; `usher explain` names the file, or set Options.Unconfined")
	// ErrStale means that a request was answered already, or never existed.
	ErrStale = errors.New("usher: that request is not waiting; Requests lists those that are")
	// ErrClosed means that the sandbox was closed, or that usher has stopped.
	ErrClosed = errors.New("usher: the sandbox has ended; open another")
)

// A RefusedError is usher's refusal of some options, a grant or an answer.
type RefusedError struct {
	// Message is usher's own, with the cause and the next step.
	Message string
}

func (e *RefusedError) Error() string { return "usher: " + e.Message }

// An ExitError means that a command ended with a status other than 0.
type ExitError struct {
	// Code is as in a shell: 128+n after signal n, 127 for a program that is not
	// found, and 126 for one that cannot be run.
	Code int
}

func (e *ExitError) Error() string { return "exit status " + strconv.Itoa(e.Code) }
