//go:build unix

// Package supervisor is the first process of every jail, and the client that
// talks to it. It starts commands on request, reaps them, opens sockets in
// the jail's network, and ends everything when usher goes away. A backend
// adds the walls.
package supervisor

import "github.com/usher/usher/internal/jail"

type op uint8

const (
	opApply op = iota + 1
	opStart
	opSignal
	opKill
	opTerminal
	opListen
	opDial
	opAttach
	opOrphan
	opOutlive
	opClose
	opBound
	opRetire
)

type request struct {
	ID uint64
	Op op

	Plan *jail.Plan // opApply

	Argv, Env []string // opStart
	Dir       string
	Streams   [3]bool // which of stdin, stdout and stderr come as files
	Terminal  bool

	Command uint64 // opSignal, opKill: the ID of the opStart
	Signal  int
	Port    int    // opListen, opDial
	Path    string // opOrphan

	Processes uint64 // opBound, whose groups come as files
}

type event uint8

const (
	answered event = iota
	stopped        // of the command that request ID started
	exited
)

type reply struct {
	ID          uint64
	Event       event
	Err         string
	Unavailable bool // Err is a jail.UnavailableError
	Status      int  // a command's exit status, or a jail.StartError's
}
