package sandbox

import (
	"errors"
	"slices"
	"strings"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/supervisor"
	"github.com/usher/usher/internal/locate"
	"github.com/usher/usher/internal/policy"
)

// An edit is a Change that has been checked, on its way to a running sandbox.
type edit struct {
	Kind    policy.Kind
	Remove  bool
	Targets []string // real paths, or normalised hosts
	Source  string
}

// applyTo returns the declaration after the edit, and the targets for which
// that made a difference.
func (e edit) applyTo(d *declaration) (*declaration, []string) {
	next := *d
	next.layers = slices.Clone(d.layers)
	var changed []string
	if e.Remove {
		files := locate.New()
		for i, layer := range next.layers {
			next.layers[i].Rules = slices.DeleteFunc(slices.Clone(layer.Rules), func(r policy.Rule) bool {
				target := canonical(r, files)
				hit := r.Kind == e.Kind && r.Active() && r.Source != workspaceSource && slices.Contains(e.Targets, target)
				if hit {
					changed = append(changed, target)
				}
				return hit
			})
		}
		return &next, changed
	}
	layer := policy.Layer{Origin: policy.User}
	for _, target := range e.Targets {
		if d.grantOf(e.Kind, target) == nil {
			changed = append(changed, target)
		}
		r := policy.Rule{Kind: e.Kind, Target: target, Source: e.Source}
		if r.Pinned = e.Kind == policy.Write; r.Pinned {
			layer, _ = policy.AddDirs(layer, "", r)
		} else {
			layer.Rules = append(layer.Rules, r)
		}
	}
	if len(changed) == 0 && e.Source == unsavedSource {
		return d, nil
	}
	// In front, so that of two equal rules this one gives the source.
	next.layers = slices.Insert(next.layers, 1, layer)
	return &next, changed
}

// canonical returns a rule's target in the form that an edit names it by.
func canonical(r policy.Rule, files *locate.Locator) string {
	if r.Kind == policy.Host {
		if pattern, err := policy.ParseHost(r.Target); err == nil {
			return pattern.String()
		}
	} else if r.Kind.IsPath() && !r.Pinned && !r.Glob {
		return files.Find(r.Target).Path
	}
	return r.Target
}

// grantOf returns the first declared rule that grants exactly this target.
func (d *declaration) grantOf(kind policy.Kind, target string) *policy.Rule {
	files := locate.New()
	for _, layer := range d.layers {
		for _, r := range layer.Rules {
			if r.Kind == kind && r.Active() && canonical(r, files) == target {
				return &r
			}
		}
	}
	return nil
}

// objection returns why a grant that the edit adds has no effect, if so.
func (e edit) objection(r *resolution) error {
	for _, rule := range r.Rules(e.Kind, policy.Read) {
		if !e.Remove && !rule.Active() && rule.Source == e.Source && slices.Contains(e.Targets, rule.Target) {
			return errors.New(rule.Target + " cannot be granted: " + rule.Reason)
		}
	}
	return nil
}

func (s *Sandbox) applyEdit(e edit) Reach {
	reach := Reach{Name: s.name, Effect: Now}
	if !s.Confined() {
		reach.Effect = NotConfined
		return reach
	}
	s.changing.Lock()
	d, changed := e.applyTo(s.declared.Load())
	r, err := d.resolve()
	if err == nil {
		err = e.objection(r)
	}
	if err == nil && e.Kind == policy.Write && !e.Remove { // nothing may hold up a revoke
		err = s.backend.Check(r.Policy)
	}
	if err == nil {
		if err = s.enforce(r); err == nil || e.Remove {
			s.declared.Store(d)
		} else {
			_ = s.enforce(s.resolved.Load()) // take back whatever part of the grant was made
		}
	}
	s.changing.Unlock()
	if err != nil {
		if reach.Effect, reach.Error = Failed, err.Error(); errors.Is(err, supervisor.ErrGone) {
			reach.Effect = ended
		}
		return reach
	}
	if reach.Changed = changed; len(changed) == 0 {
		return reach
	}
	if e.Kind == policy.Write {
		s.describeDirs(e, r, &reach)
	}
	verb := map[bool]string{false: "granted ", true: "removed "}[e.Remove]
	s.events.emit(Event{Kind: Changed, Message: verb + strings.Join(changed, ", ")})
	return reach
}

func (s *Sandbox) describeDirs(e edit, r *resolution, reach *Reach) {
	if !s.jail.Live() {
		reach.Effect = NextCommand
	}
	for _, dir := range reach.Changed {
		switch verdict := r.CanWrite(dir, dir); {
		case e.Remove && verdict.Allowed:
			reach.Notes = append(reach.Notes, dir+" can still be written, as "+verdict.Reason)
		case e.Remove:
			reach.Holders = append(reach.Holders, s.holders(dir, r)...)
		case !verdict.Allowed:
			reach.Notes = append(reach.Notes, dir+" can only be read: "+verdict.Reason)
		}
	}
}

// A Holder is a process that still has a file open, or a directory as its own.
type Holder = jail.Holder

// holders returns one entry for each process that holds something in dir that
// it could no longer open for writing.
func (s *Sandbox) holders(dir string, r *resolution) []Holder {
	found := slices.DeleteFunc(s.jail.Holders(dir), func(h Holder) bool { return r.CanWrite(h.Path, dir).Allowed })
	return slices.CompactFunc(found, func(a, b Holder) bool { return a.PID == b.PID })
}

// enforce puts a resolution in force. The caller holds s.changing.
func (s *Sandbox) enforce(r *resolution) error {
	if err := s.jail.Apply(s.plan(r)); err != nil {
		return err
	}
	s.watcher.follow(s.resolved.Swap(r), r)
	s.proxy.Recheck()
	return nil
}
