package sandbox

import (
	"errors"
	"slices"
	"strings"

	"github.com/usher/usher/internal/locate"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/printable"
)

// An edit is a Change that has been checked, on its way to a running sandbox.
type edit struct {
	Kind    policy.Kind
	Remove  bool
	Targets []string // real paths, or normalised hosts
	Source  string
	// Trust stands for all of the project's grants, in place of Kind and Targets.
	Trust bool
}

// removes reports whether the edit takes a rule away.
func (e edit) removes(r policy.Rule, d *declaration, files *locate.Locator) bool {
	if e.Trust {
		return r.Active() && slices.Contains(d.trusted, r.Source)
	}
	return r.Kind == e.Kind && r.Source != workspaceSource && slices.Contains(e.Targets, canonical(r, files))
}

// undoes reports whether the edit takes back a part of an earlier grant.
func (e edit) undoes(grant edit) bool {
	shared := slices.ContainsFunc(e.Targets, func(target string) bool { return slices.Contains(grant.Targets, target) })
	return e.Remove && (shared || e.Trust && grant.Trust)
}

func (e edit) describe(changed []string) string {
	if e.Remove {
		return "removed " + strings.Join(changed, ", ")
	}
	return "granted " + strings.Join(changed, ", ")
}

// fold returns copies of the layers with the edit made.
func (e edit) fold(d *declaration, layers []policy.Layer) []policy.Layer {
	layers = slices.Clone(layers)
	if e.Remove {
		files := locate.New()
		for i, layer := range layers {
			layers[i].Rules = slices.DeleteFunc(slices.Clone(layer.Rules), func(r policy.Rule) bool {
				return e.removes(r, d, files) && !needsLaunch(r)
			})
		}
		return layers
	}
	added := policy.Layer{Origin: policy.User}
	for _, target := range e.Targets {
		if e.Kind == policy.Write {
			added, _ = policy.AddDirs(added, "", policy.Rule{Target: target, Source: e.Source, NoFollow: true})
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
	if e.Trust {
		return e.distrust(d)
	}
	changed := slices.DeleteFunc(slices.Clone(e.Targets), func(target string) bool { return (d.grantOf(e.Kind, target) != nil) != e.Remove })
	if len(changed) == 0 && (e.Remove || e.Source == unsavedSource) {
		return d, nil
	}
	next := *d
	next.layers = e.fold(d, d.layers)
	return &next, changed
}

func (e edit) distrust(d *declaration) (_ *declaration, changed []string) {
	next := *d
	next.layers, next.fixedAtLaunch = e.fold(d, d.layers), nil
	for _, layer := range d.layers {
		for _, r := range layer.Rules {
			if e.removes(r, d, nil) && needsLaunch(r) {
				next.fixedAtLaunch = append(next.fixedAtLaunch, string(r.Kind)+" "+r.Target)
			} else if e.removes(r, d, nil) {
				changed = append(changed, r.Target)
			}
		}
	}
	return &next, changed
}

// reresolve makes the edit in a resolution. It looks at no file, so nothing
// that a sandbox writes can make it fail.
func (e edit) reresolve(d *declaration, old *resolution) (_ *resolution, err error) {
	r := *old
	r.layers, r.located = e.fold(d, r.layers), e.fold(d, r.located)
	r.Policy, err = policy.Resolve(r.Frame(), r.located...)
	return &r, err
}

// canonical returns a rule's target in the form that an edit names it by.
func canonical(r policy.Rule, files *locate.Locator) string {
	if r.Kind == policy.Host {
		if pattern, err := policy.ParseHost(r.Target); err == nil {
			return pattern.String()
		}
	} else if r.Kind.IsPath() && !r.NoFollow && !r.Glob {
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
			return errors.New(printable.Quote(rule.Target) + " cannot be granted: " + rule.Reason)
		}
	}
	return nil
}
