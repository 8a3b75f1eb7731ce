package seatbelt

import (
	"errors"
	"maps"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/private"
	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/jail/supervisor"
	"github.com/usher/usher/internal/sys/atomicfile"
	"github.com/usher/usher/internal/sys/reexec"
)

const initHelper reexec.Helper = "seatbelt"

func init() {
	initHelper.Handle(func(args []string) int {
		return supervisor.Main(supervisor.Config{Self: os.Args[0], Confiner: func() (supervisor.Confiner, error) {
			if len(args) != 2 {
				return nil, errors.New("this helper is not for direct use")
			}
			return confiner{program: args[0], profile: args[1]}, nil
		}})
	})
}

type confiner struct {
	supervisor.NoConfiner
	program, profile string
}

// Wrap implements supervisor.Confiner.
func (w confiner) Wrap(program string, argv []string) (string, []string) {
	return w.program, append([]string{"sandbox-exec", "-f", w.profile, "--", program}, argv[1:]...)
}

// A profiled jail keeps the profile's file up to date for its supervisor.
type profiled struct {
	*remote.Jail
	places private.Places

	mu      sync.Mutex
	profile profile
	ports   map[int]bool
	proven  bool
	// outdated holds the plans that were replaced since the jail was last idle.
	outdated []jail.Plan
}

// Spawn implements backend.Backend.
func (b Backend) Spawn() (backend.Jail, error) {
	if _, err := os.Stat(b.Program); err != nil {
		return nil, &jail.UnavailableError{Cause: b.Program + " is missing", Fix: "it is a part of macOS; run usher in a Linux virtual machine instead"}
	}
	self, err := backend.OwnProgram()
	if err != nil {
		return nil, err
	}
	j := &profiled{ports: make(map[int]bool)}
	if j.places.Scratch, err = private.NewScratch(b.Env); err != nil {
		return nil, err
	}
	j.profile = profile{self: self, temp: j.places.Temp()}
	j.Jail, err = remote.Spawn(remote.Launch{Program: self, Argv: []string{self, initHelper.Arg(), b.Program, j.file()}, Self: self})
	if err != nil {
		return nil, errors.Join(err, j.places.Close())
	}
	return j, nil
}

func (j *profiled) file() string { return j.places.Dir + "/profile.sb" }

// save replaces the profile's file in one step. If it cannot, it leaves none,
// so that no command starts under an older plan.
func (j *profiled) save() error {
	j.profile.ports = slices.Sorted(maps.Keys(j.ports))
	text, err := j.profile.render()
	if err == nil {
		err = atomicfile.Write(j.file(), []byte(text), atomicfile.Options{})
	}
	if err != nil {
		os.Remove(j.file())
	}
	return err
}

func (j *profiled) Apply(plan jail.Plan) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.proven && j.Idle() {
		j.outdated = nil
	} else if j.proven && !slices.ContainsFunc(append(j.outdated, plan), j.hasMountsOf) {
		j.outdated = append(j.outdated, j.profile.plan)
	}
	j.profile.plan = plan
	unlinked := j.places.Follow(plan)
	if err := j.save(); err != nil {
		return err
	}
	if err := errors.Join(j.Jail.Apply(plan), unlinked); err != nil || j.proven {
		return err
	}
	err := j.prove()
	if j.proven = err == nil; err != nil {
		os.Remove(j.file())
	}
	return err
}

func (j *profiled) hasMountsOf(plan jail.Plan) bool {
	return slices.Equal(plan.Mounts, j.profile.plan.Mounts)
}

func (j *profiled) Outdated() []jail.Plan {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.outdated) > 0 && j.Idle() {
		j.outdated = nil
	}
	return slices.Clone(j.outdated)
}

func (j *profiled) Live() bool { return false }

func (j *profiled) Locate(at string) string { return j.places.Locate(at) }

func (j *profiled) Start(spec jail.Spec) (jail.Process, error) {
	spec.Dir = j.Locate(spec.Dir)
	return j.Jail.Start(spec)
}

func (j *profiled) Close() error { return errors.Join(j.Jail.Close(), j.places.Close()) }

// Listen lets later commands reach a port. There is only the machine's own
// loopback, so a port that is named, and so forwarded, needs no relay: commands
// reach its server directly, and the listener that is returned stays idle.
func (j *profiled) Listen(port int) (net.Listener, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	l, err := listen()
	if err != nil {
		return nil, err
	}
	if port == 0 {
		port = l.port()
	}
	l.closed = func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.ports, port)
		_ = j.save() // the jail may have ended
	}
	j.ports[port] = true
	if err := j.save(); err != nil {
		return nil, errors.Join(err, l.Listener.Close())
	}
	return l, nil
}

// A listener takes its port out of the profile before it gives it up.
type listener struct {
	net.Listener
	closed func()
}

func listen() (*listener, error) {
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	return &listener{Listener: l, closed: func() {}}, err
}

func (l *listener) port() int { return l.Addr().(*net.TCPAddr).Port }

func (l *listener) Close() error {
	l.closed()
	return l.Listener.Close()
}
