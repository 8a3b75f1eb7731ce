package bwrap

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/supervisor"
	"github.com/usher/usher/internal/sys/reexec"
)

const initHelper reexec.Helper = "bwrap"

// The descriptors that bubblewrap is started with.
const (
	layoutFD = reexec.SocketFD + 1 + iota
	argumentsFD
)

func init() {
	initHelper.Handle(func([]string) int {
		w, err := newConfiner()
		return supervisor.Main(supervisor.Config{
			Self: jail.SelfPath, Restrict: true, Confiner: func() (supervisor.Confiner, error) { return w, err },
		})
	})
}

// confiner is the supervisor's part. bubblewrap has built the jail, so it only checks.
type confiner struct {
	supervisor.NoConfiner
	layout layout
}

func newConfiner() (*confiner, error) {
	if os.Getpid() != 1 {
		return nil, errors.New("this helper is not for direct use")
	}
	w, f := new(confiner), os.NewFile(layoutFD, "layout")
	defer f.Close()
	if err := gob.NewDecoder(f).Decode(&w.layout); err != nil {
		return nil, fmt.Errorf("read the layout: %w", err)
	}
	if w.layout.ownProc() {
		if err := w.layout.mountProc(); err != nil {
			return nil, fmt.Errorf("mount /proc: %w", err)
		}
	}
	return w, w.sealDevices()
}

// Apply implements supervisor.Confiner. It fails unless the jail is as it was laid out.
func (w *confiner) Apply(jail.Plan) error { return w.layout.audit() }

// standardDevices lists what bubblewrap's --dev brings in from the machine.
func standardDevices() []string {
	return []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
}

// sealDevices keeps root from changing the mode of the machine's devices.
// bubblewrap cannot: its read-only mounts also forbid using them.
func (w *confiner) sealDevices() error {
	if !isRoot() {
		return nil
	}
	devices := standardDevices()
	for _, m := range w.layout.Mounts {
		if m.Kind == jail.Device {
			devices = append(devices, m.Path)
		}
	}
	for _, at := range devices {
		var st unix.Statfs_t
		err := unix.Statfs(at, &st)
		if err == nil {
			kept := uintptr(st.Flags & (unix.ST_NODEV | unix.ST_NOEXEC)) // locked, and equal to their MS_ twins
			err = unix.Mount("", at, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID|kept, "")
		}
		if err != nil {
			return fmt.Errorf("make %s read-only: %w", at, err)
		}
	}
	return nil
}
