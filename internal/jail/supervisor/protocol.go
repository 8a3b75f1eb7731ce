//go:build unix

// Package supervisor is the first process of every jail. It starts commands on
// request, reaps them, opens sockets in the jail's network, and ends everything
// when usher goes away. A backend adds the confinement.
package supervisor

import "github.com/usher/usher/internal/jail"

// An Op says what a Request asks for.
type Op uint8

// The requests. Package remote has a method for each.
const (
	OpApply Op = iota + 1
	OpStart
	OpSignal
	OpKill
	OpTerminal
	OpListen
	OpDial
	OpAttach
	OpOrphan
	OpKeepOpen
	OpClose
	OpBound
	OpRetire
	OpIdle
	OpSocket
	OpPause
	OpResume
	OpAnswer
)

// A Request goes to the supervisor.
type Request struct {
	ID uint64
	Op Op

	Plan   *jail.Plan   // OpApply
	Answer *jail.Answer // OpAnswer, whose ID is the question's

	Argv, Env []string // OpStart
	Dir       string
	Streams   [3]bool // which of stdin, stdout and stderr come as files
	Terminal  bool

	Command uint64 // OpSignal, OpKill: the ID of the OpStart
	Signal  int
	Port    int    // OpListen, OpDial
	Path    string // OpOrphan
	Socket  [3]int // OpSocket: the family, type and protocol

	Processes uint64 // OpBound, whose groups come as files
}

// An Event says what a Reply reports.
type Event uint8

// A request is answered once. A command that it started may then stop, and exits.
const (
	Answered Event = iota
	Stopped
	Exited
	Asked // by the gate, under an ID of its own
)

// A Reply comes from the supervisor.
type Reply struct {
	ID          uint64
	Event       Event
	Err         string
	Unavailable bool // Err is a jail.UnavailableError
	Status      int  // a command's exit status, or a jail.StartError's
	Question    *jail.Question
}
