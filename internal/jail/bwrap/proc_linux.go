package bwrap

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/policy"
)

// The kernel refuses a new /proc that keeps access times unlike the machine's,
// and bubblewrap always asks for relatime. Where those differ, the supervisor
// mounts /proc and its covers.

// hiddenInside is where the supervisor then finds the file that covers others.
const hiddenInside = "/dev/.usher/hidden"

// procTimes returns the mount flags for how the machine's /proc keeps access
// times, which are none for relatime.
func procTimes() (uintptr, error) {
	var st unix.Statfs_t
	err := unix.Statfs("/proc", &st)
	flags := uintptr(st.Flags & (unix.ST_NOATIME | unix.ST_NODIRATIME)) // equal to their MS_ twins
	if st.Flags&(unix.ST_NOATIME|unix.ST_RELATIME) == 0 {
		flags |= unix.MS_STRICTATIME
	}
	return flags, err
}

// devArguments stands in for --dev, which would put the supervisor in a second
// user namespace, with no right to mount.
func devArguments() []string {
	args := []string{"--tmpfs", "/dev", "--dir", "/dev/pts", "--symlink", "pts/ptmx", "/dev/ptmx", "--symlink", "/proc/self/fd", "/dev/fd"}
	for fd, name := range map[string]string{"0": "stdin", "1": "stdout", "2": "stderr"} {
		args = append(args, "--symlink", path.Join("/proc/self/fd", fd), path.Join("/dev", name))
	}
	for _, device := range standardDevices() {
		args = append(args, "--dev-bind", device, device)
	}
	return args
}

func (l *layout) mountProc() error {
	const inert = unix.MS_NOSUID | unix.MS_NOEXEC
	if err := unix.Mount("devpts", "/dev/pts", "devpts", inert, "ptmxmode=0666,mode=0620"); err != nil {
		return err
	}
	for _, m := range l.Mounts {
		var err error
		switch {
		case !policy.Within(m.Path, "/proc"):
			continue
		case m.Kind == procKind:
			err = unix.Mount("proc", m.Path, "proc", inert|unix.MS_NODEV|l.ProcTimes, "")
		case m.File:
			err = unix.Mount(hiddenInside, m.Path, "", unix.MS_BIND, "")
		default:
			err = unix.Mount(m.Path, m.Path, "", unix.MS_BIND, "")
		}
		if err == nil && m.readOnly() {
			err = unix.Mount("", m.Path, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NODEV|inert, "")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *layout) ownProc() bool { return l.ProcTimes != 0 }
