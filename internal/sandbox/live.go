package sandbox

import (
	"context"
	"errors"
	"slices"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/grant"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sandbox/watch"
)

// A running policy changes in two ways. A revoke, or a change of hosts or ports, is made
// at once under s.changing: it scans nothing, writes nothing and prints nothing.
// Whatever needs a scan goes through update, which scans without that lock.

// Change is Apply for this sandbox's workspace, where relative paths start.
func (s *Sandbox) Change(_ context.Context, c Change) (Outcome, error) {
	local := &grant.Local{Name: s.name, Edit: func(e resolve.Edit) control.Reach { return s.beginEdit(e)() }}
	return grant.ApplyTo(s.resolved.Load().Declaration, c, s.Workspace(), local)
}

// update commits what next returns. If the policy changes while next scans, it
// starts over, so it never brings back what was revoked meanwhile.
func (s *Sandbox) update(next func(*resolve.Resolution) (*resolve.Resolution, error), commit func(*resolve.Resolution) error) error {
	s.scanning.Lock()
	defer s.scanning.Unlock()
	for {
		s.changing.Lock()
		revision, old := s.revision, s.resolved.Load()
		s.changing.Unlock()
		r, err := next(old)
		if err == nil {
			s.recordGranted(old, r)
		}
		overtaken := false
		s.locked(func() {
			overtaken = s.revision != revision
			if !overtaken && err == nil {
				err = commit(r)
			}
		})
		if !overtaken {
			return err
		}
	}
}

func (s *Sandbox) reapply(next func(*resolve.Resolution) (*resolve.Resolution, error)) error {
	return s.update(next, s.enforce)
}

func (s *Sandbox) locked(f func()) {
	s.changing.Lock()
	defer s.changing.Unlock()
	f()
}

// enforce makes a resolution the sandbox's own, even if the jail could apply
// only a part: the watcher then tries the rest again. The caller holds s.changing.
func (s *Sandbox) enforce(r *resolve.Resolution) error {
	if s.ending.Load() {
		return remote.ErrGone
	}
	err := s.jail.Apply(s.withCopies(s.plan(r), r))
	if errors.Is(err, remote.ErrGone) || s.ending.Load() {
		return remote.ErrGone
	}
	s.watcher.Follow(s.swap(r), r, err)
	return err
}

// swap gives the proxy a resolution, and returns the one before.
func (s *Sandbox) swap(r *resolve.Resolution) *resolve.Resolution {
	old := s.resolved.Swap(r)
	if r.Declaration != old.Declaration {
		s.proxy.Recheck()
	}
	return old
}

// beginEdit gives an edit its place in the order of changes. finish does
// whatever may take long.
func (s *Sandbox) beginEdit(e resolve.Edit) (finish func() control.Reach) {
	if !s.Confined() {
		return func() control.Reach { return control.Reach{Name: s.name, Effect: control.NotConfined} }
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if e.AboutFiles() && !e.Remove {
		pending := &pendingGrant{Edit: e}
		s.granting = append(s.granting, pending)
		return func() control.Reach {
			changed, err := s.grant(pending)
			return s.conclude(e, changed, err)
		}
	}
	s.revision++
	for _, earlier := range s.granting {
		earlier.overtaken = earlier.overtaken || e.Undoes(earlier.Edit)
	}
	changed, err := s.editNow(e)
	return func() control.Reach { return s.conclude(e, changed, err) }
}

func (s *Sandbox) editNow(e resolve.Edit) ([]string, error) {
	r, changed, err := s.resolved.Load().EditNow(e)
	if err != nil {
		return nil, err
	}
	if e.Kind == policy.Port {
		if err := s.changePorts(r, e.Remove); err != nil {
			return nil, err
		}
		s.swap(r)
		return changed, nil
	}
	if e.Kind == policy.Host {
		s.swap(r)
		if Has(s.backend.Name(), jail.ProxyOnly) {
			return changed, nil
		} // else the jail's profile depends on whether any host is allowed
	}
	err = s.enforce(r)
	for try := 1; try < watch.Attempts && err != nil; try++ {
		if r, _, err = r.EditNow(e); err != nil {
			break
		}
		err = s.enforce(r)
	}
	return changed, err
}

// A pendingGrant waits for its scan.
type pendingGrant struct {
	resolve.Edit
	overtaken bool // by a revoke that came later
}

func (s *Sandbox) grant(e *pendingGrant) (changed []string, err error) {
	defer s.locked(func() {
		s.granting = slices.DeleteFunc(s.granting, func(other *pendingGrant) bool { return other == e })
	})
	err = s.update(func(old *resolve.Resolution) (r *resolve.Resolution, err error) {
		if r, changed, err = old.Grant(e.Edit, s.privateHome); err != nil {
			return nil, err
		}
		return r, s.backend.Check(r.Policy)
	}, func(r *resolve.Resolution) error {
		if e.overtaken {
			return errors.New("a later command took it back")
		}
		if err := r.MarkWritten(); err != nil {
			return err
		}
		old := s.resolved.Load()
		if err := s.enforce(r); err != nil {
			return errors.Join(err, s.enforce(old)) // take back whatever part was made
		}
		return nil
	})
	return changed, err
}

// conclude says what an edit did, and tells the sandbox's subscribers.
func (s *Sandbox) conclude(e resolve.Edit, changed []string, err error) control.Reach {
	reach := control.Reach{Name: s.name, Effect: control.Now, Changed: changed}
	switch {
	case errors.Is(err, remote.ErrGone):
		return control.Reach{Name: s.name, Effect: control.Ended}
	case err != nil:
		reach = control.Reach{Name: s.name, Effect: control.Failed, Error: err.Error()}
	default:
		s.describeEdit(e, &reach)
	}
	if len(changed) > 0 && (err == nil || e.Remove) {
		s.events.Emit(Event{Kind: Changed, Message: e.Describe(changed)})
	}
	if err == nil && !e.Remove && s.names != nil {
		s.namesProblem(s.names.Update())
	}
	if err == nil {
		s.settleGranted()
	}
	return reach
}
