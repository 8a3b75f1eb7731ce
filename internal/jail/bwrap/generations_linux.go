package bwrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"reflect"
	"slices"
	"sync"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/private"
	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/policy/paths"
)

// generations holds the jails that one sandbox has had. Commands start in the
// newest, and each older one lasts as long as its processes. They share the
// private home, /tmp, and the ports that usher listens on.
type generations struct {
	*private.Scratch
	program, self string
	bounds        jail.Bounds
	points        private.Ledger

	mu     sync.RWMutex
	jails  []*remote.Jail // newest first
	layout *layout        // of the newest
	plans  map[*remote.Jail]jail.Plan
	ports  []*port
	serve  func(backend.Network) // each new jail's
	decide func(jail.Question) jail.Answer
	// broken is why no command may start: the last plan is not in force.
	broken error
}

// maxJails bounds the jails that background processes keep alive. A revoke may
// pass it, since each takes away one of a bounded number of grants.
const maxJails = 64

// Spawn implements backend.Backend.
func (b Backend) Spawn() (_ backend.Jail, err error) {
	s := &generations{plans: make(map[*remote.Jail]jail.Plan), broken: errors.New("the jail has no plan yet")}
	if s.program, err = b.Program(); err != nil {
		return nil, err
	}
	if s.self, err = backend.OwnProgram(); err != nil {
		return nil, err
	}
	if s.Scratch, err = private.NewScratch(b.Env); err != nil {
		return nil, err
	}
	if err := os.WriteFile(hiddenFile(s.Scratch), nil, 0); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *generations) Bound(b jail.Bounds) error {
	s.bounds = b
	return nil
}

func (s *generations) Apply(plan jail.Plan) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(s.broken, remote.ErrGone) {
		s.broken = s.apply(plan)
	}
	return s.broken
}

func (s *generations) apply(plan jail.Plan) error {
	if err := plan.Validate(); err != nil {
		return err
	}
	if s.layout != nil {
		plan = plan.Existing(lookUp(paths.New()))
	}
	s.points.Claim(plan)
	l, err := survey(plan, s.self, s.Scratch)
	if err != nil {
		return err
	}
	if len(s.jails) > 0 && reflect.DeepEqual(l, s.layout) {
		if err := s.jails[0].Apply(bareWith(plan.Names)); err == nil || errors.Is(err, remote.ErrGone) {
			s.plans[s.jails[0]] = plan
			return cmp.Or(err, s.addDenies(s.jails[1:], plan.Names))
		}
	}
	if err := s.addDenies(s.jails, plan.Names); err != nil {
		return err
	}
	s.jails = slices.DeleteFunc(s.jails, closeIfEnded)
	if len(s.jails) >= maxJails && !l.revokes(s.layout) {
		return fmt.Errorf("processes still run under %d earlier policies, which is the limit; end some, or restart the sandbox", maxJails)
	}
	next, err := s.launch(l, plan.Names)
	if err != nil {
		return s.blame(err)
	}
	s.ports = slices.DeleteFunc(s.ports, (*port).isClosed)
	for _, p := range s.ports {
		if err := p.extendTo(next); err != nil {
			return errors.Join(err, next.Close())
		}
	}
	if s.serve != nil {
		s.serve(next)
	}
	if len(s.jails) > 0 {
		s.jails[0].Retire()
	}
	s.jails, s.layout = slices.Insert(s.jails, 0, next), l
	maps.DeleteFunc(s.plans, func(j *remote.Jail, _ jail.Plan) bool { return !slices.Contains(s.jails, j) })
	s.plans[next] = plan
	return nil
}

// addDenies has earlier jails refuse by name what is denied now. Their grants stay.
func (s *generations) addDenies(jails []*remote.Jail, now *jail.Names) error {
	for _, j := range jails {
		names := s.plans[j].Names
		if names != nil {
			both := *now
			both.Rules = slices.Concat(names.Rules, slices.DeleteFunc(slices.Clone(now.Rules), func(r jail.NameRule) bool {
				return r.Action == jail.Allow || r.Action == jail.Show || r.Action == jail.Own
			}))
			names = &both
		}
		// The gate has them even if the audit fails, as it does once a cover is lost.
		if err := j.Apply(bareWith(names)); errors.Is(err, remote.ErrGone) && j == s.jails[0] {
			return err
		}
	}
	return nil
}

func (s *generations) OnQuestion(decide func(jail.Question) jail.Answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decide = decide
	for _, j := range s.jails {
		j.OnQuestion(decide)
	}
}

func (s *generations) Outdated() (plans []jail.Plan) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i, j := range s.jails {
		if (i > 0 || s.broken != nil) && !j.Idle() {
			plans = append(plans, s.plans[j])
		}
	}
	return plans
}

func closeIfEnded(j *remote.Jail) bool {
	select {
	case <-j.Ended():
		j.Close()
		return true
	default:
		return false
	}
}

// inNewest calls do while the newest jail cannot be retired.
func inNewest[T any](s *generations, do func(*remote.Jail) (T, error)) (none T, _ error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.broken != nil {
		return none, s.broken
	}
	return do(s.jails[0])
}

func (s *generations) Start(spec jail.Spec) (jail.Process, error) {
	return inNewest(s, func(j *remote.Jail) (jail.Process, error) { return j.Start(spec) })
}

func (s *generations) Attach() (*os.File, error) { return inNewest(s, (*remote.Jail).Attach) }

func (s *generations) OpenTerminal() (master, slave *os.File, err error) {
	master, err = inNewest(s, func(j *remote.Jail) (master *os.File, err error) {
		master, slave, err = j.OpenTerminal()
		return master, err
	})
	return master, slave, err
}

func (s *generations) Listen(number int) (net.Listener, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken != nil {
		return nil, s.broken
	}
	p := newPort(number)
	if err := p.extendTo(s.jails[0]); err != nil {
		return nil, err
	}
	s.ports = append(s.ports, p)
	return p, nil
}

func (s *generations) EachNetwork(serve func(backend.Network)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serve = serve
	for _, j := range s.jails {
		serve(j)
	}
}

func (s *generations) Listening() (ports []int) {
	for _, j := range s.all() {
		ports = append(ports, j.Listening()...)
	}
	return ports
}

func (s *generations) all() []*remote.Jail {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.jails)
}

// Dial reaches the newest jail in which something listens.
func (s *generations) Dial(ctx context.Context, number int) (net.Conn, error) {
	var errs []error
	for _, j := range s.all() {
		conn, err := j.Dial(ctx, number)
		if err == nil {
			return conn, nil
		}
		errs = append(errs, err)
	}
	return nil, append(errs, remote.ErrGone)[0]
}

func (s *generations) Holders(dir string) (found []jail.Holder) {
	for _, j := range s.all() {
		found = append(found, j.Holders(dir)...)
	}
	return found
}

func (s *generations) Pause() (resume func(), err error) {
	var each []func()
	for _, j := range s.all() {
		resume, failure := j.Pause()
		each, err = append(each, resume), errors.Join(err, failure)
	}
	return func() {
		for _, resume := range each {
			resume()
		}
	}, err
}

func (s *generations) KeepOpen(f *os.File) {
	if jails := s.all(); len(jails) > 0 {
		jails[0].KeepOpen(f)
	}
}

func (*generations) Live() bool { return false }

func (*generations) Self() string { return jail.SelfPath }

func (*generations) Locate(path string) string { return path }

func (s *generations) Close() error {
	var errs []error
	closeAll := func(jails []*remote.Jail) {
		for _, j := range jails {
			errs = append(errs, j.Close())
		}
	}
	known := s.all()
	closeAll(known) // first, as a call that hangs in one of them holds the lock
	s.mu.Lock()
	defer s.mu.Unlock()
	closeAll(slices.DeleteFunc(s.jails, func(j *remote.Jail) bool { return slices.Contains(known, j) }))
	s.jails, s.broken = nil, remote.ErrGone
	s.points.Release()
	return errors.Join(append(errs, s.Scratch.Close())...)
}
