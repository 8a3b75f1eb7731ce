package native

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/native/first"
	_ "github.com/usher/usher/internal/jail/native/pid1" // what the first process runs
	"github.com/usher/usher/internal/jail/private"
	"github.com/usher/usher/internal/jail/remote"
)

// Spawn implements backend.Backend.
func (Backend) Spawn() (backend.Jail, error) {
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

func adopt(p first.Process) (backend.Jail, error) {
	j, err := remote.Adopt(p.PID, p.Socket, jail.SelfPath)
	if err != nil {
		return nil, err
	}
	return &running{Jail: j}, nil
}

// running is a jail that takes its mount points out of the private home.
type running struct {
	*remote.Jail
	points private.Ledger
}

func (j *running) Apply(plan jail.Plan) error {
	j.points.Claim(plan)
	return j.Jail.Apply(plan)
}

func (j *running) Close() error {
	defer j.points.Release()
	return j.Jail.Close()
}
