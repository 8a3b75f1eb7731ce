package bwrap

import (
	"fmt"
	"path"
	"slices"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
)

// maxArguments is bubblewrap's own limit, less what goes on its command line.
const maxArguments = 9000 - 8

func (l *layout) arguments() ([]string, error) {
	args := []string{
		"--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts",
		"--as-pid-1", "--chdir", "/", "--cap-drop", "ALL",
	}
	if isRoot() { // to seal the devices and audit locked directories; commands never get them
		args = append(args, "--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_SETPCAP")
	}
	if l.ownProc() && !isRoot() {
		args = append(args, "--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP")
	}
	var seal []string
	for _, m := range l.Mounts {
		switch {
		case l.ownProc() && m.Kind == procKind:
			// The kernel mounts a new one only where the machine's is in the namespace.
			args = append(args, "--dir", m.Path, "--bind", "/proc", stagePath+"/proc")
			continue
		case l.ownProc() && policy.Within(m.Path, "/proc"):
			continue
		case l.ownProc() && m.Kind == devKind:
			args = append(args, devArguments()...)
		case m.Source != "":
			args = append(args, bindFlag(m.Kind), m.Source, m.Path)
		case m.Kind == devKind:
			args = append(args, "--dev", m.Path)
		case m.Kind == procKind:
			args = append(args, "--proc", m.Path)
		case m.Kind == shmKind:
			args = append(args, "--perms", "1777", "--tmpfs", m.Path)
		case m.Path != "/": // bubblewrap's root starts out empty
			args = append(args, "--tmpfs", m.Path)
		}
		if m.Source == "" && m.readOnly() {
			seal = append(seal, "--remount-ro", m.Path)
		}
	}
	for _, link := range l.Links {
		args = append(args, "--symlink", link.Target, link.Path)
	}
	// A directory with a mount on it anywhere in the namespace cannot be renamed.
	// In plain sight, that mount would also stop renames into and out of it.
	for i, at := range l.Pins {
		args = append(args, "--ro-bind", path.Dir(at), view(i), "--tmpfs", view(i)+"/"+path.Base(at))
	}
	args = slices.Concat(args, []string{"--tmpfs", stagePath, "--remount-ro", stagePath}, seal)
	if len(args) > maxArguments {
		return nil, fmt.Errorf("the policy needs %d mounts, which take %d arguments, and bubblewrap accepts %d; name directories in place of the files in them, or use the native backend",
			len(l.Mounts)+len(l.Pins), len(args), maxArguments)
	}
	return args, nil
}

func bindFlag(kind jail.MountKind) string {
	switch {
	case kind == jail.Device:
		return "--dev-bind"
	case kind == jail.Writable || kind.Private():
		return "--bind"
	default:
		return "--ro-bind"
	}
}
