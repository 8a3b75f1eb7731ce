package resolve

import (
	"errors"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sys/printable"
)

// UnsavedSource is the source of a live grant that was not saved.
const UnsavedSource = "granted live, not saved"

// An Edit is a change that has been checked, on its way to a running sandbox.
type Edit struct {
	Kind    policy.Kind
	Remove  bool
	Targets []string // real paths, normalised hosts, or the targets of Port rules
	Source  string
	// Trust stands for all of the project's grants, in place of Kind and Targets.
	Trust bool
	Notes []policy.Note // why it is made, if the user did not ask for it
}

// AboutFiles reports whether the edit may change the jail's mounts.
func (e Edit) AboutFiles() bool { return e.Trust || e.Kind.IsPath() }

// kinds returns those of the rules that the edit is about. Removing a
// directory removes it whether it was added for writing or for reading.
func (e Edit) kinds() []policy.Kind {
	if e.Remove && e.Kind == policy.Write {
		return []policy.Kind{policy.Write, policy.Read}
	}
	return []policy.Kind{e.Kind}
}

// Existing returns the first declared rule that the edit would add or remove
// for a target.
func (e Edit) Existing(d *Declaration, target string) *policy.Rule {
	for _, kind := range e.kinds() {
		if rule := d.GrantOf(kind, target); rule != nil {
			return rule
		}
	}
	return nil
}

// removes reports whether the edit takes a rule away.
func (e Edit) removes(r policy.Rule, d *Declaration, files *paths.Locator) bool {
	if e.Trust {
		return r.Active() && slices.Contains(d.trusted, r.Source)
	}
	return slices.Contains(e.kinds(), r.Kind) && r.Source != workspaceSource && slices.Contains(e.Targets, canonical(r, files))
}

// Undoes reports whether the edit takes back a part of an earlier grant.
func (e Edit) Undoes(grant Edit) bool {
	shared := slices.ContainsFunc(e.Targets, func(target string) bool { return slices.Contains(grant.Targets, target) })
	return e.Remove && (shared || e.Trust && grant.Trust)
}

// Describe words an edit for the log.
func (e Edit) Describe(changed []string) string {
	if e.Remove {
		return "removed " + strings.Join(changed, ", ")
	}
	return "granted " + strings.Join(changed, ", ")
}

// fold returns copies of the layers with the edit made.
func (e Edit) fold(d *Declaration, layers []policy.Layer) []policy.Layer {
	layers = slices.Clone(layers)
	if e.Remove {
		files := paths.New()
		for i, layer := range layers {
			layers[i].Rules = slices.DeleteFunc(slices.Clone(layer.Rules), func(r policy.Rule) bool {
				return e.removes(r, d, files) && (!e.Trust || !needsLaunch(r))
			})
		}
		if len(e.Notes) > 0 {
			layers = append(layers, policy.Layer{Origin: policy.User, Notes: e.Notes})
		}
		return layers
	}
	added := policy.Layer{Origin: policy.User}
	for _, target := range e.Targets {
		if e.Kind == policy.Write {
			added, _ = policy.AddDirs(added, "", policy.Rule{Target: target, Source: e.Source, NoFollow: true})
		} else {
			added.Rules = append(added.Rules, policy.Rule{Kind: e.Kind, Target: target, Source: e.Source, NoFollow: e.Kind.IsPath()})
		}
	}
	// Early, so that of two equal rules this one gives the source.
	return slices.Insert(layers, min(1, len(layers)), added)
}

// applyTo returns the declaration after the edit, and the targets for which
// that made a difference.
func (e Edit) applyTo(d *Declaration) (*Declaration, []string) {
	if e.Trust {
		return e.distrust(d)
	}
	changed := slices.DeleteFunc(slices.Clone(e.Targets), func(target string) bool { return (e.Existing(d, target) != nil) != e.Remove })
	if len(changed) == 0 && (e.Remove || e.Source == UnsavedSource) {
		return d, nil
	}
	next := *d
	next.layers = e.fold(d, d.layers)
	return &next, changed
}

// Grant returns the resolution with a grant made, and the targets that are new.
// It scans the files.
func (d *Declaration) Grant(e Edit, privateHome string) (r *Resolution, changed []string, err error) {
	if e.Trust {
		d, changed, err = d.withTrust(privateHome)
	} else {
		d, changed = e.applyTo(d)
	}
	if err == nil {
		r, err = d.Resolve()
	}
	if err == nil {
		err = e.objection(r)
	}
	return r, changed, err
}

// EditNow makes a revoke, or a change of hosts or ports. It scans no pattern, and
// nothing that a sandbox writes can make it fail.
func (r *Resolution) EditNow(e Edit) (_ *Resolution, changed []string, err error) {
	d, changed := e.applyTo(r.Declaration)
	if e.AboutFiles() {
		files := paths.New()
		files.Earlier, files.NoScan = r.Files, true
		if next, err := d.resolve(files); err == nil {
			return next, changed, nil
		}
	} else if d == r.Declaration {
		return r, nil, nil
	}
	// The built-in rules stay as they are, so no file is looked at.
	next := *r
	next.Declaration, next.all, next.located = d, e.fold(d, r.all), e.fold(d, r.located)
	if next.Policy, err = policy.Resolve(r.Frame(), next.located...); err != nil {
		return nil, nil, err
	}
	return &next, changed, e.objection(&next)
}

// canonical returns a rule's target in the form that an edit names it by.
func canonical(r policy.Rule, files *paths.Locator) string {
	if r.Kind == policy.Host {
		if pattern, err := policy.ParseHost(r.Target); err == nil {
			return pattern.String()
		}
	} else if r.Kind.IsPath() && !r.NoFollow && !r.Glob {
		return files.Find(r.Target).Path
	}
	return r.Target
}

// GrantOf returns the first declared rule that grants exactly this target.
func (d *Declaration) GrantOf(kind policy.Kind, target string) *policy.Rule {
	files := paths.New()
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
func (e Edit) objection(r *Resolution) error {
	for _, rule := range r.Rules(e.Kind, policy.Read) {
		if !e.Remove && !rule.Active() && rule.Source == e.Source && slices.Contains(e.Targets, rule.Target) {
			return errors.New(printable.Quote(rule.Target) + " cannot be granted: " + rule.Reason)
		}
	}
	return nil
}
