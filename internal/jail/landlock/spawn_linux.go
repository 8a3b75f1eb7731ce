package landlock

import (
	"errors"
	"os"
	"slices"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/gate"
	"github.com/usher/usher/internal/jail/private"
	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/jail/supervisor"
)

// A walled jail is a supervisor among the machine's own processes.
type walled struct {
	*remote.Jail
	places   private.Places
	program  string
	killRest func()
}

// Spawn implements backend.Backend.
func (b Backend) Spawn() (_ backend.Jail, err error) {
	if gate.ABI() < gate.WallABI {
		return nil, &jail.UnavailableError{
			Cause: "it needs Linux 6.7 or later, with Landlock turned on",
			Fix:   "for the landlock backend, boot Linux 6.7 or later with landlock in its lsm= list, and in a container use Docker 23 or later",
		}
	} else if err := gate.Available(); err != nil {
		return nil, &jail.UnavailableError{Cause: err.Error()}
	}
	j := new(walled)
	if j.program, err = backend.OwnProgram(); err != nil {
		return nil, err
	}
	if j.places.Scratch, err = private.NewScratch(b.Env); err != nil {
		return nil, err
	}
	dir := j.places.Dir
	err = errors.Join(os.Mkdir(dir+"/empty", 0o500), os.Mkdir(dir+"/shm", 0o700), os.Mkdir(dir+"/bin", 0o700), os.Symlink(j.program, dir+"/bin/usher"))
	if err == nil {
		j.Jail, err = remote.Spawn(remote.Launch{Program: "/proc/self/exe", Argv: []string{"usher", supervisor.WallHelper.Arg(), j.program}, Self: dir + "/bin/usher"})
	}
	if err != nil {
		return nil, errors.Join(err, j.places.Close())
	}
	return j, nil
}

func (j *walled) Bound(b jail.Bounds) error {
	if b.Processes > 0 { // the kernel would count all of the user's
		return errors.New("the landlock backend can limit processes only with a control group, and none can be made here; leave out --max-processes and sandbox.limits.processes, or limit the container")
	}
	return j.Jail.Bound(b)
}

// Apply gives the gate its rules even if a link cannot be made, so that a revoke holds.
func (j *walled) Apply(plan jail.Plan) error {
	unlinked := j.places.Follow(plan)
	plan.Names = j.names(plan)
	err := j.Jail.Apply(plan)
	if j.killRest == nil {
		j.killRest = supervisor.Survivors(j.PID())
	}
	return errors.Join(err, unlinked)
}

// names adds to a plan's rules what its mounts would have said.
func (j *walled) names(plan jail.Plan) *jail.Names {
	var n jail.Names
	if plan.Names != nil {
		n = *plan.Names
	}
	dir := j.places.Dir
	n.Reads, n.Attributes, n.Rules = true, true, slices.Clone(n.Rules)
	n.Wall = &jail.Wall{Empty: dir + "/empty", Shm: dir + "/shm", Programs: []string{j.program}}
	add := func(action jail.Action, paths ...string) {
		for _, at := range paths {
			n.Rules = append(n.Rules, jail.NameRule{Path: at, Action: action})
		}
	}
	for i, r := range n.Rules {
		if r.Action == jail.Own {
			n.Rules[i].Action = jail.Absent
		}
	}
	add(jail.Absent, "/", "/dev")
	add(jail.Show, j.program, dir+"/bin")
	add(jail.Own, n.Wall.Shm)
	add(jail.Pin, n.Wall.Shm)
	for _, m := range plan.Mounts {
		source := j.places.Source(m)
		if m.Kind.Private() {
			add(jail.Own, source)
		}
		if m.Kind.Private() || m.Kind == jail.Writable {
			add(jail.Pin, source)
		}
		if m.Kind.Private() || m.Kind.Real() {
			n.Wall.Programs = append(n.Wall.Programs, source)
		}
	}
	return &n
}

func (j *walled) Locate(at string) string { return j.places.Locate(at) }

func (j *walled) Start(spec jail.Spec) (jail.Process, error) {
	spec.Dir = j.Locate(spec.Dir)
	return j.Jail.Start(spec)
}

func (j *walled) Close() error {
	if j.Gone() && j.killRest != nil {
		j.killRest()
	}
	return errors.Join(j.Jail.Close(), j.places.Close())
}
