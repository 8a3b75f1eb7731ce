package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/bwrap"
	"github.com/usher/usher/internal/jail/landlock"
	"github.com/usher/usher/internal/jail/limits"
	"github.com/usher/usher/internal/jail/native"
	"github.com/usher/usher/internal/jail/platform"
	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/jail/seatbelt"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/dirs"
)

func allBackends(env dirs.Environ) []backend.Backend {
	return []backend.Backend{native.Backend{}, bwrap.Backend{Env: env}, landlock.Backend{Env: env}, seatbelt.Backend{Env: env, Program: seatbelt.SystemProgram}}
}

// Backends names this system's backends, in the order that a launch tries them.
func Backends() []string {
	switch runtime.GOOS {
	case "linux":
		return []string{"native", "bwrap", "landlock"}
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

// A prespawned jail is started before the settings are read, as the kernel
// needs about as long for its namespaces as usher does for the policy.
type prespawned struct {
	backend backend.Backend
	done    chan struct{}
	jail    backend.Jail
	err     error
}

func prespawn(opts Options) *prespawned {
	list, err := backends(opts.Backend, opts.Outside())
	if err != nil || opts.Unconfined {
		return &prespawned{}
	}
	p := &prespawned{backend: list[0], done: make(chan struct{})}
	go func() {
		p.jail, p.err = p.backend.Spawn()
		close(p.done)
	}()
	return p
}

func (p *prespawned) spawn(b backend.Backend) (backend.Jail, error) {
	if p.backend == nil || p.backend.Name() != b.Name() {
		return b.Spawn()
	}
	<-p.done
	p.backend = nil
	return p.jail, p.err
}

// discard ends the jail if nobody took it.
func (p *prespawned) discard() {
	if p.backend != nil {
		if j, err := p.spawn(p.backend); err == nil {
			j.Close()
		}
	}
}

// confine returns a jail from the first backend that really works here.
func confine(early *prespawned, r *resolve.Resolution, plan jail.Plan) (backend.Backend, backend.Jail, error) {
	if !r.Confined() {
		return firstToWork([]backend.Backend{remote.Unconfined{}}, r.Env, func(b backend.Backend) (backend.Jail, error) {
			return startJail(early, b, r.Policy, jail.Bounds{}, plan)
		})
	}
	list, err := backends(r.Backend, r.Env)
	if err != nil {
		return nil, nil, err
	}
	set, err := limits.Open(r.Policy)
	if err != nil {
		return nil, nil, err
	}
	b, j, err := firstToWork(list, r.Env, func(b backend.Backend) (backend.Jail, error) { return startJail(early, b, r.Policy, set.Bounds, plan) })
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

func startJail(early *prespawned, b backend.Backend, p *policy.Policy, bounds jail.Bounds, plan jail.Plan) (backend.Jail, error) {
	j, err := early.spawn(b)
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
		fixes = []string{obstacle.Cause + "; " + obstacle.Fix, fixes[len(fixes)-1]} // the last backend needs no namespace
	}
	fixes = append(slices.DeleteFunc(fixes, func(fix string) bool { return fix == "" }), "see usher doctor")
	return nil, nil, fmt.Errorf("cannot confine on this machine, so nothing was started: %s (%s)", strings.Join(fixes, "; "), strings.Join(causes, "; "))
}

// probePlan is enough to show whether a backend works.
func probePlan() jail.Plan {
	return jail.Plan{Workspace: "/", Mounts: []jail.Mount{{Path: "/", Kind: jail.ReadOnly, Source: "/"}}}
}

// A Gap is a feature of the native backend that another declares it lacks.
type Gap = jail.Gap

// Gaps returns all that the backend of that name declares.
func Gaps(backend string) []Gap {
	for _, b := range allBackends(nil) {
		if b.Name() == backend {
			return b.Gaps()
		}
	}
	return nil
}

// Has reports whether a backend has every one of the features.
func Has[Feature ~string](backend string, features ...Feature) bool {
	return !slices.ContainsFunc(Gaps(backend), func(gap Gap) bool { return slices.Contains(features, Feature(gap.Feature)) })
}

// TryBackend makes an empty jail with one backend. If that fails, it returns
// the backend's own fix, unless the cause lies with the machine.
func TryBackend(name string, env dirs.Environ) (fix string, err error) {
	list, err := backends(name, env)
	if err != nil {
		return "", err
	}
	j, err := list[0].Spawn()
	if err == nil {
		err = errors.Join(j.Apply(probePlan()), j.Close())
	}
	if unavailable := new(jail.UnavailableError); errors.As(err, &unavailable) {
		fix = unavailable.Fix
	}
	return fix, err
}

// Bubblewrap returns the program that the bwrap backend would run.
func Bubblewrap(env dirs.Environ) (string, error) { return bwrap.Backend{Env: env}.Program() }

// TryLimit names the means by which the kernel can bound a resource for a
// sandbox here, or says why it cannot.
func TryLimit(resource policy.Resource) (string, error) {
	means, err := limits.Try(resource)
	if err == nil && strings.Contains(means, "RLIMIT") && !slices.ContainsFunc([]string{"native", "bwrap"}, works) {
		err = errors.New("with no namespaces that takes a control group, and none can be made; limit the container instead")
	}
	return means, err
}

func works(backend string) bool {
	_, err := TryBackend(backend, os.Environ())
	return err == nil
}
