package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/usher/usher/internal/dirs"
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/bwrap"
	"github.com/usher/usher/internal/jail/limits"
	"github.com/usher/usher/internal/jail/native"
	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/jail/seatbelt"
	"github.com/usher/usher/internal/platform"
	"github.com/usher/usher/internal/policy"
)

func allBackends(env dirs.Environ) []backend.Backend {
	return []backend.Backend{native.Backend{}, bwrap.Backend{Env: env}, seatbelt.Backend{Env: env, Program: seatbelt.SystemProgram}}
}

// Backends names this system's backends, in the order that a launch tries them.
func Backends() []string {
	switch runtime.GOOS {
	case "linux":
		return []string{"native", "bwrap"}
	case "darwin":
		return []string{"seatbelt"}
	default:
		return nil
	}
}

// backends returns those to try for a name, best first. All of them confine.
func backends(name string, env dirs.Environ) ([]backend.Backend, error) {
	auto, names := name == "" || name == "auto", Backends()
	list := slices.DeleteFunc(allBackends(env), func(b backend.Backend) bool {
		return !slices.Contains(names, b.Name()) || !auto && b.Name() != name
	})
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("usher cannot confine anything on %s, so nothing was started; run it on Linux or macOS", runtime.GOOS)
	case len(list) == 0:
		return nil, fmt.Errorf("there is no backend %q on this system; choose auto, %s", name, strings.Join(names, ", "))
	}
	return list, nil
}

// selfInside returns the path of usher's program as a confined command sees it.
func selfInside() string {
	if runtime.GOOS == "linux" {
		return jail.SelfPath
	}
	self, _ := backend.OwnProgram() // the backend reports a failure
	return self
}

// A headStart is a jail spawned before the settings are read, as the kernel
// needs about as long for its namespaces as usher does for the policy.
type headStart struct {
	backend backend.Backend
	done    chan struct{}
	jail    backend.Jail
	err     error
}

func startAhead(opts Options) *headStart {
	list, err := backends(opts.Backend, opts.environ())
	if err != nil || opts.Unconfined {
		return &headStart{}
	}
	h := &headStart{backend: list[0], done: make(chan struct{})}
	go func() {
		h.jail, h.err = h.backend.Spawn()
		close(h.done)
	}()
	return h
}

func (h *headStart) spawn(b backend.Backend) (backend.Jail, error) {
	if h.backend == nil || h.backend.Name() != b.Name() {
		return b.Spawn()
	}
	<-h.done
	h.backend = nil
	return h.jail, h.err
}

// discard ends the jail if nobody took it.
func (h *headStart) discard() {
	if h.backend != nil {
		if j, err := h.spawn(h.backend); err == nil {
			j.Close()
		}
	}
}

// confine returns a jail from the first backend that really works here.
func (d *declaration) confine(ahead *headStart, p *policy.Policy, plan jail.Plan) (backend.Backend, backend.Jail, error) {
	if d.unconfinedBy != "" {
		return firstToWork([]backend.Backend{remote.Unconfined{}}, d.env, func(b backend.Backend) (backend.Jail, error) {
			return raise(ahead, b, p, jail.Bounds{}, plan)
		})
	}
	list, err := backends(d.backend, d.env)
	if err != nil {
		return nil, nil, err
	}
	set, err := limits.Open(p)
	if err != nil {
		return nil, nil, err
	}
	b, j, err := firstToWork(list, d.env, func(b backend.Backend) (backend.Jail, error) { return raise(ahead, b, p, set.Bounds, plan) })
	if err != nil {
		return nil, nil, errors.Join(err, set.Close())
	}
	return b, limited{j, set}, nil
}

// limited is a jail that takes its limits away when it ends.
type limited struct {
	backend.Jail
	set *limits.Set
}

func (l limited) Close() error { return errors.Join(l.Jail.Close(), l.set.Close()) }

func raise(ahead *headStart, b backend.Backend, p *policy.Policy, bounds jail.Bounds, plan jail.Plan) (backend.Jail, error) {
	j, err := ahead.spawn(b)
	if err != nil {
		return nil, err
	}
	if err = b.Check(p); err == nil {
		err = j.Bound(bounds)
	}
	if err == nil {
		err = j.Apply(plan)
	}
	if err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

// firstToWork passes over a backend only when the machine stops it. A policy
// that one refuses is never offered to the next.
func firstToWork(list []backend.Backend, env dirs.Environ, try func(backend.Backend) (backend.Jail, error)) (backend.Backend, backend.Jail, error) {
	var causes, fixes []string
	machine := false
	for _, b := range list {
		j, err := try(b)
		unavailable := new(jail.UnavailableError)
		if !errors.As(err, &unavailable) {
			return b, j, err
		}
		causes, fixes = append(causes, b.Name()+": "+err.Error()), append(fixes, unavailable.Fix)
		machine = machine || unavailable.Fix == ""
	}
	if obstacle, found := platform.This(env).Obstacle(); found && machine {
		fixes = []string{obstacle.Cause + "; " + obstacle.Fix}
	}
	fixes = append(slices.DeleteFunc(fixes, func(fix string) bool { return fix == "" }), "see usher doctor")
	return nil, nil, fmt.Errorf("cannot confine on this machine, so nothing was started: %s (%s)", strings.Join(fixes, "; "), strings.Join(causes, "; "))
}

// probePlan is enough to show whether a backend works.
func probePlan() jail.Plan {
	return jail.Plan{Workspace: "/", Mounts: []jail.Mount{{Path: "/", Kind: jail.ReadOnly, Source: "/"}}}
}

// probe names the backend that a launch would use, by trying.
func (d *declaration) probe(p *policy.Policy) (string, error) {
	b, j, err := d.confine(&headStart{}, p, probePlan())
	if err != nil {
		return "", err
	}
	return b.Name(), j.Close()
}
