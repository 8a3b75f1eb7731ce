// Package jail holds what usher and a jail's supervisor share: the plan, and
// commands. Like all that runs inside, it keeps clear of packages net and
// policy, so that a jail starts before most of the binary is initialised.
package jail

import (
	"os"
	"syscall"
)

// An UnavailableError says that a backend cannot work on this machine,
// whatever the policy.
type UnavailableError struct {
	Cause string
	Fix   string // "" when the cause lies with the machine and not the backend
}

func (e *UnavailableError) Error() string { return e.Cause }

// A Starter starts commands in a jail.
type Starter interface {
	Start(Spec) (Process, error)
	// OpenTerminal returns both ends of a pseudo-terminal that belongs to the jail.
	OpenTerminal() (master, slave *os.File, err error)
}

// Bounds are the kernel's means of limiting a jail's commands.
type Bounds struct {
	Groups    []*os.File // the cgroup.procs of each control group to join
	Processes uint64     // an RLIMIT_NPROC, unless 0
}

// A Spec describes a command to start.
type Spec struct {
	Argv, Env []string
	Dir       string
	Stdio     [3]*os.File // nil is the jail's /dev/null
	// Terminal makes the one of Stdio that is a terminal the controlling one.
	Terminal bool
}

// A Process is a command and all that it starts.
type Process interface {
	// Wait returns the command's exit status, or 128 plus the fatal signal.
	Wait() (int, error)
	// Signal sends a terminal's signals to the command's process group, and
	// any other to the command alone.
	Signal(syscall.Signal) error
	// Kill ends the whole tree, even after the command itself has exited.
	Kill() error
	// Stopped delivers a value each time that the command is suspended.
	Stopped() <-chan struct{}
}

// A StartError says why a command could not be run.
type StartError struct {
	Status  int // as in a shell: 127 for not found, else 126
	Message string
}

func (e *StartError) Error() string { return e.Message }

// A Holder is a process that has a file open, or a directory as its own.
type Holder struct {
	PID     int    `json:"pid"` // as seen from outside the jail
	Command string `json:"command"`
	Path    string `json:"path"`
}
