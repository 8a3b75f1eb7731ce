package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat/login"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/rawjson"
	"github.com/usher/usher/internal/sys/statefile"
	"github.com/usher/usher/internal/sys/version"
)

// ErrNotRegistered means that the state directory holds no machine record.
var ErrNotRegistered = errors.New("this machine is not registered; run `usher daemon register`")

// A Machine is Commonly's machine record.
type Machine struct {
	ID           string    `json:"machineDbId"`
	MachineID    string    `json:"machineId"`
	Name         string    `json:"machineName"`
	InstanceURL  string    `json:"instanceUrl"`
	Token        string    `json:"daemonToken"`
	RegisteredAt time.Time `json:"registeredAt,omitzero"`
}

func (m Machine) client() *commonly.Client {
	client, _ := commonly.New(m.InstanceURL, m.Token) // LoadMachine has checked the address
	return client
}

func (m Machine) check() error {
	if m.ID == "" || !strings.HasPrefix(m.Token, "cm_daemon_") {
		return errors.New("it needs machineDbId, and a daemonToken that starts with cm_daemon_")
	}
	_, err := commonly.New(m.InstanceURL, m.Token)
	return err
}

func file(d dirs.Dirs, name string) string { return filepath.Join(d.State, "daemon", name) }

func machineFile(d dirs.Dirs) string { return file(d, "machine.json") }

// LoadMachine reads the record.
func LoadMachine(d dirs.Dirs) (Machine, error) {
	path := machineFile(d)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Machine{}, ErrNotRegistered
	} else if err == nil && info.Mode().Perm()&0o077 != 0 {
		return Machine{}, fmt.Errorf("%s holds a token and other users can reach it; run `chmod 600 %[1]s`", path)
	}
	var m Machine
	if err := statefile.Read(path, &m); err != nil {
		return Machine{}, err
	}
	if err := m.check(); err != nil {
		return Machine{}, statefile.Corrupt(path, err)
	}
	return m, nil
}

// SaveMachine writes the record, and keeps the fields that usher does not know.
func SaveMachine(d dirs.Dirs, m Machine) error {
	if err := m.check(); err != nil {
		return fmt.Errorf("the machine's record is incomplete: %w", err)
	}
	var fields rawjson.Object
	if err := statefile.Read(machineFile(d), &fields); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	fields, err := fields.With(m)
	if err != nil {
		return err
	}
	return statefile.Write(machineFile(d), fields)
}

// Register adds this machine to the user's instance and saves its record. An
// empty name stands for the system's own.
func Register(ctx context.Context, d dirs.Dirs, user *commonly.Client, name string) (Machine, error) {
	if m, err := LoadMachine(d); err == nil {
		return Machine{}, fmt.Errorf("this machine is already registered as %q at %s; to start over, remove %s", m.Name, m.InstanceURL, machineFile(d))
	} else if !errors.Is(err, ErrNotRegistered) {
		return Machine{}, err
	}
	return Replace(ctx, d, user, name)
}

// Replace is Register for a machine that may have a record, which is overwritten.
func Replace(ctx context.Context, d dirs.Dirs, user *commonly.Client, name string) (Machine, error) {
	hostname, _ := os.Hostname() // there is a fallback
	name = cmp.Or(name, hostname, "machine")
	got, err := user.RegisterMachine(ctx, commonly.MachineRequest{Name: name, Host: platform()})
	if commonly.AsError(err).Status == http.StatusNotFound {
		return Machine{}, fmt.Errorf("%s is too old to assign seats to machines; use `usher agent attach` and `usher agent run`", user.URL())
	} else if err != nil {
		return Machine{}, login.Advise(err)
	}
	m := Machine{
		ID: got.Machine.ID, MachineID: got.Machine.MachineID, Name: name, InstanceURL: user.URL(),
		Token: got.DaemonToken, RegisteredAt: time.Now().UTC().Truncate(time.Millisecond),
	}
	if err := SaveMachine(d, m); err != nil { // its token is lost, so it could never run
		return Machine{}, errors.Join(err, user.DeleteMachine(context.WithoutCancel(ctx), m.ID))
	}
	return m, nil
}

func platform() *commonly.Host {
	arch := cmp.Or(map[string]string{"amd64": "x64", "386": "ia32"}[runtime.GOARCH], runtime.GOARCH)
	return &commonly.Host{Platform: runtime.GOOS, Arch: arch, CLIVersion: version.String()}
}
