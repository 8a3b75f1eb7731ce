package native

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/native/first"
	"github.com/usher/usher/internal/jail/supervisor"
)

func init() {
	first.Helper.Handle(func(args []string) int {
		return supervisor.Main(supervisor.Config{Self: jail.SelfPath, Restrict: true, Walls: func() (supervisor.Walls, error) {
			if len(args) != 1 || os.Getpid() != 1 {
				return nil, errors.New("this helper is not for direct use")
			}
			return newWalls(args[0])
		}})
	})
}

// Spawn implements jail.Backend.
func (Backend) Spawn() (jail.Jail, error) {
	p, err := first.Start()
	var errno syscall.Errno
	switch {
	case err == nil:
		return adopt(p)
	case !errors.As(err, &errno):
		return nil, err
	case errno == unix.ENOSPC:
		return nil, &jail.UnavailableError{Cause: "the kernel allows no more namespaces (see the sysctl user.max_user_namespaces)"}
	case errno == unix.EPERM || errno == unix.EACCES || errno == unix.EINVAL || errno == unix.ENOSYS || errno == unix.EROFS:
		return nil, &jail.UnavailableError{Cause: "the kernel refused to create a user namespace: " + errno.Error()}
	default:
		return nil, fmt.Errorf("start the jail: %w", errno)
	}
}

func adopt(p first.Process) (jail.Jail, error) {
	j, err := supervisor.Adopt(p.PID, p.Socket, jail.SelfPath)
	if err != nil {
		return nil, err
	}
	return j, nil
}
