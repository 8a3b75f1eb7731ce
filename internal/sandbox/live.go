package sandbox

import (
	"cmp"
	"errors"
	"slices"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/locate"
	"github.com/usher/usher/internal/policy"
)

// A running policy changes in two ways. A revoke, or a change of hosts, is made
// at once under s.changing: it scans nothing, writes nothing and prints nothing.
// Whatever needs a scan goes through update, which scans without that lock.

// update enforces what prepare returns. If the policy changes while prepare
// scans, it starts over, so it never brings back what was revoked meanwhile.
func (s *Sandbox) update(prepare func(*declaration, *resolution) (*declaration, *resolution, error), commit func(*declaration, *resolution) error) error {
	s.scanning.Lock()
	defer s.scanning.Unlock()
	for {
		s.changing.Lock()
		revision, d, r := s.revision, s.declared.Load(), s.resolved.Load()
		s.changing.Unlock()
		d, r, err := prepare(d, r)
		outdated := false
		s.locked(func() {
			if outdated = s.revision != revision; !outdated && err == nil {
				err = commit(d, r)
			}
		})
		if !outdated {
			return err
		}
	}
}

func (s *Sandbox) locked(f func()) {
	s.changing.Lock()
	defer s.changing.Unlock()
	f()
}

// enforce makes a resolution the sandbox's own, even if the jail could apply
// only a part: the watcher then tries the rest again. The caller holds s.changing.
func (s *Sandbox) enforce(d *declaration, r *resolution) error {
	err := s.jail.Apply(s.plan(r))
	if errors.Is(err, remote.ErrGone) || s.ending.Load() {
		return remote.ErrGone
	}
	s.declared.Store(d)
	old := s.resolved.Swap(r)
	s.unenforced.Store(&err)
	s.watcher.follow(old, r, err)
	return err
}

// beginEdit gives an edit its place in the order of changes. finish does
// whatever may take long.
func (s *Sandbox) beginEdit(e edit) (finish func() Reach) {
	if !s.Confined() {
		return func() Reach { return Reach{Name: s.name, Effect: NotConfined} }
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if e.Kind != policy.Host && !e.Remove {
		pending := &pendingGrant{edit: e}
		s.granting = append(s.granting, pending)
		return func() Reach {
			changed, err := s.grant(pending)
			return s.conclude(e, changed, err)
		}
	}
	s.revision++
	for _, earlier := range s.granting {
		earlier.overtaken = earlier.overtaken || e.undoes(earlier.edit)
	}
	d, changed := e.applyTo(s.declared.Load())
	var err error
	if e.Kind != policy.Host {
		err = s.revoke(e, d)
	} else if d != s.declared.Load() {
		err = s.editHosts(e, d)
	}
	return func() Reach { return s.conclude(e, changed, err) }
}

// A pendingGrant waits for its scan.
type pendingGrant struct {
	edit
	overtaken bool // by a revoke that came later
}

func (s *Sandbox) grant(e *pendingGrant) (changed []string, err error) {
	defer s.locked(func() {
		s.granting = slices.DeleteFunc(s.granting, func(other *pendingGrant) bool { return other == e })
	})
	prepare := func(d *declaration, _ *resolution) (_ *declaration, r *resolution, err error) {
		if e.Trust {
			d, changed, err = d.withTrust(s.privateHome)
		} else {
			d, changed = e.applyTo(d)
		}
		if err == nil {
			r, err = d.resolve(locate.New())
		}
		if err == nil {
			err = cmp.Or(e.objection(r), s.backend.Check(r.Policy))
		}
		return d, r, err
	}
	err = s.update(prepare, func(d *declaration, r *resolution) error {
		if e.overtaken {
			return errors.New("a later command took it back")
		}
		if err := s.markWritten(r); err != nil {
			return err
		}
		before, old := s.declared.Load(), s.resolved.Load()
		if err := s.enforce(d, r); err != nil {
			return errors.Join(err, s.enforce(before, old)) // take back whatever part was made
		}
		return nil
	})
	return changed, err
}

func (s *Sandbox) revoke(e edit, d *declaration) (err error) {
	defer s.proxy.Recheck()
	for range attempts {
		old, files := s.resolved.Load(), locate.New()
		files.Earlier, files.NoScan = old.files, true
		r, unresolved := d.resolve(files)
		if unresolved != nil { // the sandbox may have caused that
			if r, err = e.reresolve(d, old); err != nil {
				return err
			}
		}
		if err = s.enforce(d, r); err == nil || errors.Is(err, remote.ErrGone) {
			break
		}
	}
	return err
}

// attempts allows for files that change between a look and the mount.
const attempts = 3

func (s *Sandbox) editHosts(e edit, d *declaration) error {
	r, err := e.reresolve(d, s.resolved.Load())
	if err == nil {
		err = e.objection(r)
	}
	if err == nil {
		s.declared.Store(d)
		s.resolved.Store(r)
		s.proxy.Recheck()
	}
	if err == nil && !Has(s.backend.Name(), jail.ProxyOnly) {
		err = s.enforce(d, r) // its profile depends on whether any host is allowed
	}
	return err
}

// conclude says what an edit did, and tells the sandbox's subscribers.
func (s *Sandbox) conclude(e edit, changed []string, err error) Reach {
	reach := Reach{Name: s.name, Effect: Now, Changed: changed}
	switch {
	case errors.Is(err, remote.ErrGone):
		return Reach{Name: s.name, Effect: ended}
	case err != nil:
		reach = Reach{Name: s.name, Effect: Failed, Error: err.Error()}
	default:
		s.describeEdit(e, &reach)
	}
	if len(changed) > 0 && (err == nil || e.Remove) {
		s.events.emit(Event{Kind: Changed, Message: e.describe(changed)})
	}
	return reach
}
