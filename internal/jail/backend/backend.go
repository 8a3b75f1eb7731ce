// Package backend says what a backend must offer, and turns a policy into the
// plan that it renders.
package backend

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
)

// A Backend makes jails with one of the operating system's mechanisms.
type Backend interface {
	Name() string
	// Gaps declares how its jails fall short of the native backend's.
	Gaps() []jail.Gap
	// Check returns an error that names the first rule it cannot enforce.
	Check(*policy.Policy) error
	// Spawn does the work that needs no plan. The jail runs nothing until its
	// first Apply. Both return an *UnavailableError if the mechanism is missing.
	Spawn() (Jail, error)
}

// A Jail is a running enforcement of a plan.
type Jail interface {
	jail.Starter
	// Apply makes the jail match the plan, restoring whatever has come undone.
	Apply(jail.Plan) error
	// Bound puts limits on all commands together. It comes before the first Apply.
	Bound(jail.Bounds) error
	// OnQuestion says who answers the gate. Until then, every answer is no.
	OnQuestion(func(jail.Question) jail.Answer)
	// Live reports whether Apply reaches commands that are already running.
	Live() bool
	// Outdated returns the earlier plans under which commands still run.
	Outdated() []jail.Plan
	// Self returns the path at which commands find usher's own program.
	Self() string
	// Locate returns the path at which commands find what the policy places
	// in the private home or /tmp. With PrivatePaths, that is the same path.
	Locate(path string) string
	// Listen opens a port on the jail's loopback; 0 picks a free one.
	Listen(port int) (net.Listener, error)
	// Dial connects to a port on the jail's loopback.
	Dial(ctx context.Context, port int) (net.Conn, error)
	// Listening lists the ports on which commands listen there.
	Listening() []int
	// EachNetwork calls serve with each network that the jail has or comes to
	// have, before a command starts in it.
	EachNetwork(serve func(Network))
	// Attach returns a connection on which another process can start commands.
	Attach() (*os.File, error)
	// Holders lists what the jail's processes hold open at or below dir.
	Holders(dir string) []jail.Holder
	// Pause stops every process until resume is called, as it must be even after an error.
	Pause() (resume func(), err error)
	// RemoveIfOrphaned asks the jail to remove a file should usher be killed.
	RemoveIfOrphaned(path string)
	// KeepOpen keeps a copy of a file open until the jail's very end, so that
	// a slow last close does not delay usher's own exit.
	KeepOpen(*os.File)
	// Close ends every process in the jail before it returns.
	Close() error
}

// A Network is one in which a jail's commands run.
type Network interface {
	// Socket returns a new socket that belongs to it.
	Socket(family, kind, protocol int) (*os.File, error)
	Listen(port int) (net.Listener, error)
	Ended() <-chan struct{}
}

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
