package up

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/statefile"
)

const stateVersion = 1

// state is what up remembers beyond the hub's database.
type state struct {
	Version int `json:"version"`
	// MachineID tells a machine that was removed from this hub from one that
	// belongs to another.
	MachineID string    `json:"machineId,omitempty"`
	Projects  []project `json:"projects,omitempty"`
}

// A project is a checkout that has a pod of coding seats.
type project struct {
	Path  string `json:"path"`
	Name  string `json:"name"` // ends the names of its seats
	PodID string `json:"podId"`
}

func statePath(d dirs.Dirs) string { return filepath.Join(d.State, "daemon", "up.json") }

func readState(d dirs.Dirs) (state, error) {
	var s state
	switch err := statefile.Read(statePath(d), &s); {
	case errors.Is(err, fs.ErrNotExist):
		return state{Version: stateVersion}, nil
	case err != nil:
		return s, err
	}
	return s, statefile.CheckVersion(statePath(d), s.Version, stateVersion)
}

func (s state) save(d dirs.Dirs) error { return statefile.Write(statePath(d), s) }
