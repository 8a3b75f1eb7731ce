package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/private"
	"github.com/usher/usher/internal/policy/paths"
)

// A layout is a plan set against the machine's files at one moment. It gives
// bubblewrap its arguments, and the supervisor what to audit the result by.
type layout struct {
	Mounts []mount     // each after its parent
	Links  []jail.Link // those that bubblewrap creates
	Pins   []string    // directories
	// ProcTimes, unless 0, are the flags with which the supervisor mounts /proc.
	ProcTimes uintptr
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
func ownMounts(self string, ownProc bool) []jail.Mount {
	own := []jail.Mount{
		{Path: "/dev", Kind: devKind},
		{Path: "/dev/shm", Kind: shmKind},
		{Path: jail.SelfPath, Kind: jail.ReadOnly, Source: self, File: true},
		{Path: "/proc", Kind: procKind},
	}
	knobs := jail.Mount{Path: "/proc/sys", Kind: jail.ReadOnly, Source: "/proc/sys"}
	if ownProc {
		knobs.Source = ""
		own = append(own, jail.Mount{Path: hiddenInside, Kind: jail.Empty, File: true})
	}
	hidden := []string{"/proc/keys"}
	if isRoot() {
		hidden = append(hidden, "/proc/kcore", "/proc/kpagecount", "/proc/kpageflags", "/proc/timer_list", "/proc/vmallocinfo")
	} else {
		// The user owns the knobs of the jail's own namespaces. Root's whole /proc is read-only.
		own = append(own, knobs)
	}
	for _, at := range hidden {
		if _, err := os.Lstat(at); !errors.Is(err, fs.ErrNotExist) {
			own = append(own, jail.Mount{Path: at, Kind: jail.Empty, File: true})
		}
	}
	return own
}

// survey lays out a plan, and makes its mount points and links in the private
// directories. bubblewrap would follow a link that a sandbox planted there.
func survey(plan jail.Plan, self string, scratch *private.Scratch) (*layout, error) {
	times, err := procTimes()
	if err != nil {
		return nil, fmt.Errorf("examine /proc: %w", err)
	}
	l, files := &layout{ProcTimes: times}, paths.New()
	byPath := make(map[string]jail.Mount)
	for _, m := range slices.Concat(plan.Mounts[:1], ownMounts(self, l.ownProc()), plan.Mounts[1:]) {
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

// lookUp says what has become of planned files.
func lookUp(files *paths.Locator) func(at string, file bool) jail.Fate {
	return func(at string, file bool) jail.Fate {
		switch found := files.Find(at); {
		case found.Path != at || found.Info == nil && found.Locked == "":
			return jail.Gone
		case found.Info != nil && found.Info.IsDir() == file:
			return jail.OtherKind
		default:
			return jail.Unchanged
		}
	}
}

// revokes reports whether a path that is writable in the old layout is not in this one.
func (l *layout) revokes(old *layout) bool {
	kinds := make(map[string]jail.MountKind)
	for _, m := range l.Mounts {
		kinds[m.Path] = m.Kind
	}
	return slices.ContainsFunc(old.Mounts, func(m mount) bool {
		return m.Kind == jail.Writable && cmp.Or(kinds[m.Path], jail.Enclosing(kinds, m.Path)) != jail.Writable
	})
}

var errChanged = errors.New("it changed while the sandbox was being set up")

func prepare(m, parent jail.Mount, files *paths.Locator) (fileID, error) {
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

// readOnly reports whether the mount must end up so.
func (m mount) readOnly() bool {
	if m.Kind == procKind || m.Kind == jail.Device {
		return isRoot() // who owns all that is there, so even a chmod would reach the machine
	}
	return m.Kind != jail.Writable && m.Kind != shmKind && !m.Kind.Private()
}
