package bwrap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/private"
	"github.com/usher/usher/internal/locate"
)

// A layout is a plan set against the machine's files at one moment. It gives
// bubblewrap its arguments, and the supervisor what to audit the result by.
type layout struct {
	Mounts []mount     // each after its parent
	Links  []jail.Link // those that bubblewrap creates
	Pins   []string    // directories
}

type mount struct {
	jail.Mount        // Source is set for all that is bound
	ID         fileID // of Source
}

type fileID struct{ Device, Inode uint64 }

func identify(info fs.FileInfo) fileID {
	st := info.Sys().(*syscall.Stat_t)
	return fileID{st.Dev, st.Ino}
}

// Kinds of mount that only this backend plans.
const (
	devKind  jail.MountKind = "dev"
	procKind jail.MountKind = "proc"
	shmKind  jail.MountKind = "shm"
)

// stagePath holds the pins, out of every command's sight.
const stagePath = "/dev/.usher/stage"

// hiddenFile returns the file that nobody can open, which covers others.
func hiddenFile(scratch *private.Scratch) string { return scratch.Dir + "/hidden" }

// ownMounts returns what every jail has.
func ownMounts(self string) []jail.Mount {
	own := []jail.Mount{
		{Path: "/dev", Kind: devKind},
		{Path: "/dev/shm", Kind: shmKind},
		{Path: jail.SelfPath, Kind: jail.ReadOnly, Source: self, File: true},
		{Path: "/proc", Kind: procKind},
	}
	hidden := []string{"/proc/keys"}
	if isRoot() {
		hidden = append(hidden, "/proc/kcore", "/proc/kpagecount", "/proc/kpageflags", "/proc/timer_list", "/proc/vmallocinfo")
	} else {
		// The user owns the knobs of the jail's own namespaces. Root's whole /proc is read-only.
		own = append(own, jail.Mount{Path: "/proc/sys", Kind: jail.ReadOnly, Source: "/proc/sys"})
	}
	for _, at := range hidden {
		if _, err := os.Lstat(at); err == nil {
			own = append(own, jail.Mount{Path: at, Kind: jail.Empty, File: true})
		}
	}
	return own
}

// survey lays out a plan, and makes its mount points and links in the private
// directories. bubblewrap would follow a link that a sandbox planted there.
func survey(plan jail.Plan, self string, scratch *private.Scratch) (*layout, error) {
	if err := plan.Validate(); err != nil {
		return nil, err
	}
	l, files := new(layout), locate.New()
	byPath := make(map[string]jail.Mount)
	for _, m := range slices.Concat(plan.Mounts[:1], ownMounts(self), plan.Mounts[1:]) {
		if _, taken := byPath[m.Path]; taken {
			continue
		}
		if m.Source = scratch.Source(m); m.Kind == jail.Empty && m.File {
			m.Source = hiddenFile(scratch)
		}
		id, err := prepare(m, jail.Enclosing(byPath, m.Path), files)
		if err != nil {
			return nil, fmt.Errorf("mount %s: %w", m.Path, err)
		}
		byPath[m.Path], l.Mounts = m, append(l.Mounts, mount{m, id})
	}
	for _, link := range plan.Links {
		if parent := jail.Enclosing(byPath, link.Path); parent.Kind == jail.Empty {
			l.Links = append(l.Links, link)
		} else if parent.Kind.Private() {
			if err := private.Link(parent.Source, below(parent.Path, link.Path), link.Target); err != nil {
				return nil, fmt.Errorf("make the link %s: %w", link.Path, err)
			}
		}
	}
	for _, at := range plan.Pins {
		// Check has refused links, but for one that appeared since and was reported.
		if _, dir := files.Stat(at); dir {
			l.Pins = append(l.Pins, at)
		}
	}
	return l, nil
}

var errChanged = errors.New("it changed while the sandbox was being set up")

func prepare(m, parent jail.Mount, files *locate.Locator) (fileID, error) {
	if parent.Kind.Private() {
		if err := private.MountPoint(parent.Source, below(parent.Path, m.Path), m.File); err != nil {
			return fileID{}, err
		}
	} else if parent.Kind.Real() && files.Info(m.Path) == nil {
		return fileID{}, errChanged // bubblewrap would leave a placeholder in the user's tree
	}
	if m.Source == "" {
		return fileID{}, nil
	}
	source := files.Find(m.Source)
	if source.Info == nil || source.Path != m.Source || source.Info.IsDir() == m.File {
		return fileID{}, errChanged
	}
	return identify(source.Info), nil
}

func below(dir, at string) string { return strings.TrimPrefix(at[len(dir):], "/") }

// view returns where the parent of a pin is mounted a second time.
func view(pin int) string { return stagePath + "/" + strconv.Itoa(pin) }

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
	var seal []string
	for _, m := range l.Mounts {
		switch {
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

// readOnly reports whether the mount must end up so.
func (m mount) readOnly() bool {
	if m.Kind == procKind || m.Kind == jail.Device {
		return isRoot() // who owns all that is there, so even a chmod would reach the machine
	}
	return m.Kind != jail.Writable && m.Kind != shmKind && !m.Kind.Private()
}
