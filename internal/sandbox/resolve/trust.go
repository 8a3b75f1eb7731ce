package resolve

import (
	"context"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/policy/toolchain"
)

// needsLaunch reports whether a grant is one that running commands keep.
func needsLaunch(r policy.Rule) bool { return r.Kind == policy.Port || r.Kind == policy.Env }

// projectSources returns the source of each grant that rests on trust.
func projectSources(loaded *settings.Loaded) (sources []string) {
	for _, layer := range loaded.Layers {
		for _, r := range layer.Rules {
			if layer.Origin == policy.Project && r.Active() && r.Kind.IsGrant() {
				sources = append(sources, r.Source)
			}
		}
	}
	for _, r := range slices.Concat(loaded.Registries, loaded.AskedSecrets) {
		if r.Origin == policy.Project {
			sources = append(sources, r.Source)
		}
	}
	return sources
}

// withTrust returns the declaration with the project's grants as the user has
// now trusted them, and the targets that are new.
func (d *Declaration) withTrust(privateHome string) (*Declaration, []string, error) {
	loaded, err := d.LoadSettings()
	if err != nil {
		return nil, nil, err
	}
	next := *d
	next.trusted, next.FixedAtLaunch = slices.Concat(d.trusted, projectSources(loaded)), nil
	layers := slices.DeleteFunc(loaded.Layers, func(layer policy.Layer) bool { return layer.Origin != policy.Project })
	if registries := slices.DeleteFunc(loaded.Registries, func(r policy.Rule) bool { return r.Origin != policy.Project }); len(registries) > 0 {
		request := toolchain.Request{Dirs: d.Dirs, Env: d.Env, Roots: paths.New().Roots(d.layers...), Home: privateHome}
		layer, err := toolchain.Registries(context.Background(), request, registries)
		if err != nil {
			return nil, nil, err
		}
		layers = append(layers, layer)
	}
	for _, r := range d.lackedSecrets(loaded) {
		if r.Origin == policy.Project {
			next.FixedAtLaunch = append(next.FixedAtLaunch, "secret "+r.Target)
		}
	}
	var changed []string
	next.layers = slices.Clone(d.layers)
	for i, layer := range next.layers { // drop the word that they are not trusted
		next.layers[i].Rules = slices.DeleteFunc(slices.Clone(layer.Rules), func(r policy.Rule) bool { return r.Untrusted })
		next.layers[i].Notes = slices.DeleteFunc(slices.Clone(layer.Notes), func(n policy.Note) bool {
			return slices.ContainsFunc(layer.Rules, func(r policy.Rule) bool { return r.Untrusted && r.Source == n.Source })
		})
	}
	for _, layer := range d.unknown(layers, func(r policy.Rule) bool { return r.Kind.IsGrant() }) {
		for _, r := range layer.Rules {
			if needsLaunch(r) {
				next.FixedAtLaunch = append(next.FixedAtLaunch, string(r.Kind)+" "+r.Target)
			} else {
				changed = append(changed, r.Target)
			}
		}
		layer.Rules = slices.DeleteFunc(layer.Rules, needsLaunch)
		next.layers = append(next.layers, layer)
	}
	return &next, changed, nil
}

func (e Edit) distrust(d *Declaration) (_ *Declaration, changed []string) {
	next := *d
	next.layers, next.FixedAtLaunch = e.fold(d, d.layers), nil
	for _, layer := range d.layers {
		for _, r := range layer.Rules {
			if e.removes(r, d, nil) && needsLaunch(r) {
				next.FixedAtLaunch = append(next.FixedAtLaunch, string(r.Kind)+" "+r.Target)
			} else if e.removes(r, d, nil) {
				changed = append(changed, r.Target)
			}
		}
	}
	return &next, changed
}
