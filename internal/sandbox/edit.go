package sandbox

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/remote"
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

// fold returns copies of the layers with the edit made.
func (e edit) fold(layers []policy.Layer) []policy.Layer {
	layers = slices.Clone(layers)
	if e.Remove {
		files := locate.New()
		for i, layer := range layers {
			layers[i].Rules = slices.DeleteFunc(slices.Clone(layer.Rules), func(r policy.Rule) bool {
				return r.Kind == e.Kind && r.Source != workspaceSource && slices.Contains(e.Targets, canonical(r, files))
			})
		}
		return layers
	}
	added := policy.Layer{Origin: policy.User}
	for _, target := range e.Targets {
		if e.Kind == policy.Write {
			added, _ = policy.AddDirs(added, "", policy.Rule{Target: target, Source: e.Source, Pinned: true})
		} else {
			added.Add(e.Kind, e.Source, target)
		}
	}
	// Early, so that of two equal rules this one gives the source.
	return slices.Insert(layers, min(1, len(layers)), added)
}

// applyTo returns the declaration after the edit, and the targets for which
// that made a difference.
func (e edit) applyTo(d *declaration) (*declaration, []string) {
	changed := slices.DeleteFunc(slices.Clone(e.Targets), func(target string) bool { return (d.grantOf(e.Kind, target) != nil) != e.Remove })
	if len(changed) == 0 && (e.Remove || e.Source == unsavedSource) {
		return d, nil
	}
	next := *d
	next.layers = e.fold(d.layers)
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
	var err error
	if e.Kind == policy.Write {
		err = s.editDirs(e, d)
	} else if d != s.declared.Load() {
		err = s.editHosts(e, d)
	}
	r := s.resolved.Load()
	s.changing.Unlock()
	if err != nil {
		if reach.Effect, reach.Error = Failed, err.Error(); errors.Is(err, remote.ErrGone) {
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
	verb := "granted "
	if e.Remove {
		verb = "removed "
	}
	s.events.emit(Event{Kind: Changed, Message: verb + strings.Join(changed, ", ")})
	return reach
}

func (s *Sandbox) editDirs(e edit, d *declaration) error {
	r, err := d.resolve()
	if err == nil && !e.Remove { // nothing may hold up a revoke
		if err = cmp.Or(e.objection(r), s.backend.Check(r.Policy)); err == nil {
			err = s.markWritten(r)
		}
	}
	if err != nil {
		return err
	}
	if err = s.enforce(r); err == nil {
		s.declared.Store(d)
	} else if !e.Remove {
		_ = s.enforce(s.resolved.Load()) // take back whatever part of the grant was made
	}
	return err
}

// editHosts looks at no file, so nothing that a sandbox writes can make it fail.
func (s *Sandbox) editHosts(e edit, d *declaration) (err error) {
	r := *s.resolved.Load()
	r.layers, r.located = e.fold(r.layers), e.fold(r.located)
	if r.Policy, err = policy.Resolve(r.Frame(), r.located...); err == nil {
		err = e.objection(&r)
	}
	if err == nil {
		s.declared.Store(d)
		s.resolved.Store(&r)
		s.proxy.Recheck()
	}
	return err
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
	return nil
}
