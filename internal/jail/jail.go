// Package jail turns a policy into a Plan that any backend can render, and
// says what a backend must offer.
package jail

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/usher/usher/internal/policy"
)

// A Backend makes jails with one of the operating system's mechanisms.
type Backend interface {
	Name() string
	// Gaps declares how its jails fall short of the native backend's.
	Gaps() []Gap
	// Check returns an error that names the first rule it cannot enforce.
	Check(*policy.Policy) error
	// Spawn does the work that needs no plan. The jail runs nothing until its
	// first Apply. Both return an *UnavailableError if the mechanism is missing.
	Spawn() (Jail, error)
}

// An UnavailableError says that a backend cannot work on this machine,
// whatever the policy.
type UnavailableError struct {
	Cause string
	Fix   string // "" when the cause lies with the machine and not the backend
}

func (e *UnavailableError) Error() string { return e.Cause }

// OwnProgram returns the real path of usher's program outside.
func OwnProgram() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", fmt.Errorf("find usher's own program: %w", err)
	}
	return self, nil
}

// A Starter starts commands in a jail.
type Starter interface {
	Start(Spec) (Process, error)
	// OpenTerminal returns both ends of a pseudo-terminal that belongs to the jail.
	OpenTerminal() (master, slave *os.File, err error)
}

// A Jail is a running enforcement of a plan.
type Jail interface {
	Starter
	// Apply makes the jail match the plan, mending whatever has come undone.
	Apply(Plan) error
	// Bound puts limits on all commands together. It comes before the first Apply.
	Bound(Bounds) error
	// Live reports whether Apply reaches commands that are already running.
	Live() bool
	// Self returns the path at which commands find usher's own program.
	Self() string
	// Locate returns the path at which commands find what the policy places
	// in the private home or /tmp. With PrivatePaths, that is the same path.
	Locate(path string) string
	// Listen opens a port on the jail's loopback; 0 picks a free one.
	Listen(port int) (net.Listener, error)
	// Dial connects to a port on the jail's loopback.
	Dial(ctx context.Context, port int) (net.Conn, error)
	// Attach returns a connection on which another process can start commands.
	Attach() (*os.File, error)
	// Holders lists what the jail's processes hold open at or below dir.
	Holders(dir string) []Holder
	// RemoveIfOrphaned asks the jail to remove a file should usher be killed.
	RemoveIfOrphaned(path string)
	// Outlive keeps a copy of a file open until the jail's very end, so that
	// a slow last close does not delay usher's own exit.
	Outlive(*os.File)
	// Close ends every process in the jail before it returns.
	Close() error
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
