package daemon

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/statefile"
)

const statusVersion = 1

// Status is Commonly's state.json, with usher's additions. It holds no secret.
type Status struct {
	Version     int          `json:"version"`
	MachineName string       `json:"machineName"`
	MachineID   string       `json:"machineDbId"`
	InstanceURL string       `json:"instanceUrl"`
	Running     bool         `json:"running"`
	UpdatedAt   time.Time    `json:"updatedAt,omitzero"`
	ServerError string       `json:"serverError,omitempty"`
	Seats       []SeatStatus `json:"seats"`
}

// A SeatStatus is what a heartbeat says of a seat, and a little more.
type SeatStatus struct {
	Key string `json:"key"`
	commonly.SeatState
	Elsewhere bool `json:"boundElsewhere,omitempty"`
}

// Troubled reports whether a seat's row was refused, or could not be applied.
func (s SeatStatus) Troubled() bool { return s.LastError != "" && !s.Elsewhere }

func statusFile(d dirs.Dirs) string { return file(d, "state.json") }

func (m Machine) status() Status {
	return Status{Version: statusVersion, MachineName: m.Name, MachineID: m.ID, InstanceURL: m.InstanceURL, Seats: []SeatStatus{}}
}

func (d *daemon) status() Status {
	status := d.machine.status()
	status.UpdatedAt = time.Now().UTC().Truncate(time.Millisecond)
	d.mu.Lock()
	status.ServerError = d.serverError
	for _, s := range d.slots {
		status.Seats = append(status.Seats, s.report())
	}
	d.mu.Unlock()
	slices.SortFunc(status.Seats, func(a, b SeatStatus) int { return cmp.Compare(a.Key, b.Key) })
	return status
}

// ReadStatus returns what the daemon last wrote. If none is running, no seat is
// shown as running.
func ReadStatus(d dirs.Dirs) (Status, error) {
	machine, err := LoadMachine(d)
	if err != nil {
		return Status{}, err
	}
	status := machine.status() // Commonly's own file has no version
	if err := statefile.Read(statusFile(d), &status); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Status{}, err
	}
	if err := statefile.CheckVersion(statusFile(d), status.Version, statusVersion); err != nil {
		return Status{}, err
	}
	if status.MachineID != machine.ID {
		status = machine.status()
	}
	status.Running = Running(d)
	for i := range status.Seats {
		s := &status.Seats[i]
		s.Key = cmp.Or(s.Key, s.AgentName)
		if s.Phase == "" || !status.Running && s.State == commonly.StateRunning {
			s.State, s.Phase, s.Enforced, s.Backend, s.Digest = commonly.StateStopped, commonly.PhaseStopped, nil, "", ""
		}
	}
	return status, nil
}

// Assigns reports whether the server assigned a seat to this machine when the
// daemon last heard.
func Assigns(d dirs.Dirs, key string) bool {
	status, _ := ReadStatus(d) // with no status, nothing is known to be assigned
	return slices.ContainsFunc(status.Seats, func(s SeatStatus) bool { return s.Key == key && !s.Elsewhere })
}

// Running reports whether the state directory has a daemon.
func Running(d dirs.Dirs) bool { return statefile.Locked(lockFile(d)) }

// rememberedRows returns the seats that the last run was assigned.
func (d *daemon) rememberedRows() []commonly.Row {
	status, err := ReadStatus(d.Dirs)
	if err != nil {
		d.Log.Warn("the last run's seats are unknown until the server answers", "error", err)
	}
	var rows []commonly.Row
	for _, s := range status.Seats {
		if !s.Elsewhere && (s.Adapter != "" || s.LastError == "") { // it ran, or its turn had not come
			rows = append(rows, commonly.Row{Identity: s.Identity})
		}
	}
	return rows
}
