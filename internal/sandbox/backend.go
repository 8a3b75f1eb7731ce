package sandbox

import (
	"errors"
	"fmt"
	"strings"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/native"
	"github.com/usher/usher/internal/jail/supervisor"
	"github.com/usher/usher/internal/policy"
)

// backends returns those to try for a name, best first. All of them confine.
func backends(name string) ([]jail.Backend, error) {
	all := []jail.Backend{native.Backend{}}
	if name == "" || name == "auto" {
		return all, nil
	}
	var names []string
	for _, b := range all {
		if b.Name() == name {
			return []jail.Backend{b}, nil
		}
		names = append(names, b.Name())
	}
	return nil, fmt.Errorf("there is no backend %q; choose auto, %s", name, strings.Join(names, ", "))
}

// selfInside returns the path of usher's program as a confined command sees it.
func selfInside() string { return jail.SelfPath }

// A headStart is a jail spawned before the settings are read, as the kernel
// needs about as long for its namespaces as usher does for the policy.
type headStart struct {
	backend jail.Backend
	done    chan struct{}
	jail    jail.Jail
	err     error
}

func startAhead(opts Options) *headStart {
	list, err := backends(opts.Backend)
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

func (h *headStart) spawn(b jail.Backend) (jail.Jail, error) {
	if h.backend != b {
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
func (d *declaration) confine(ahead *headStart, p *policy.Policy, plan jail.Plan) (jail.Backend, jail.Jail, error) {
	list, err := backends(d.backend)
	if err != nil {
		return nil, nil, err
	}
	if d.unconfinedBy != "" {
		list = []jail.Backend{supervisor.Unconfined{}}
	}
	var causes []string
	for _, b := range list {
		j, err := ahead.spawn(b)
		if err == nil {
			if err = b.Check(p); err == nil {
				err = j.Apply(plan)
			}
			if err == nil {
				return b, j, nil
			}
			j.Close()
		}
		if !errors.As(err, new(*jail.UnavailableError)) {
			return nil, nil, err
		}
		causes = append(causes, b.Name()+": "+err.Error())
	}
	return nil, nil, fmt.Errorf("cannot confine on this machine, so nothing was started (%s); run usher doctor for the fix", strings.Join(causes, "; "))
}

// probe names the backend that a launch would use, by trying.
func (d *declaration) probe(p *policy.Policy) (string, error) {
	plan := jail.Plan{Workspace: "/", Mounts: []jail.Mount{{Path: "/", Kind: jail.ReadOnly, Source: "/"}}}
	b, j, err := d.confine(&headStart{}, p, plan)
	if err != nil {
		return "", err
	}
	return b.Name(), j.Close()
}
