package native

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/supervisor"
	"github.com/usher/usher/internal/reexec"
)

const initHelper reexec.Helper = "init"

func init() {
	initHelper.Handle(func(args []string) int {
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
	self, err := jail.OwnProgram()
	if err != nil {
		return nil, err
	}
	launch := supervisor.Launch{
		Program: "/proc/self/exe",
		Argv:    []string{"usher", initHelper.Arg(), self},
		Self:    jail.SelfPath,
		Sys: syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID |
				unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
			AmbientCaps: []uintptr{
				unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_DAC_OVERRIDE,
				unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETPCAP,
			},
		},
	}
	if canMapAll() {
		// Root then sees files' real owners, and can be granted other users' paths.
		launch.Sys.UidMappings, launch.Sys.GidMappings = ownIDs("uid_map"), ownIDs("gid_map")
	}
	j, err := supervisor.Spawn(launch)
	var errno syscall.Errno
	switch {
	case err == nil:
		return j, nil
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

func canMapAll() bool {
	const needed = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	var caps [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0])
	return err == nil && caps[0].Effective&needed == needed
}

// ownIDs maps each ID of our own namespace to itself.
func ownIDs(file string) []syscall.SysProcIDMap {
	text, _ := os.ReadFile("/proc/self/" + file) // with no map, the jail cannot be built and says so
	var ranges []syscall.SysProcIDMap
	for line := range strings.Lines(string(text)) {
		var first, outside, count int
		if _, err := fmt.Sscan(line, &first, &outside, &count); err == nil {
			ranges = append(ranges, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: count})
		}
	}
	return ranges
}
