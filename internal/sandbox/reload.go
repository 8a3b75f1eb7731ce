package sandbox

import (
	"context"
	"slices"
	"strings"

	"github.com/usher/usher/internal/locate"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/settings"
	"github.com/usher/usher/internal/toolchain"
)

// The settings can change while a sandbox runs. New denies are taken at once,
// whoever wrote them. A grant arrives only by a command of the user's.

// ruleKey is equal for two rules that were written alike, in whatever file.
func ruleKey(r policy.Rule) string {
	return strings.Join(append([]string{string(r.Kind), r.Target}, r.Except...), "\x00")
}

// unknown returns the layers with only those of their active rules that the
// declaration lacks and that fit.
func (d *declaration) unknown(layers []policy.Layer, fits func(policy.Rule) bool) []policy.Layer {
	known := make(map[string]bool)
	for _, layer := range d.layers {
		for _, r := range layer.Rules {
			known[ruleKey(r)] = known[ruleKey(r)] || r.Active()
		}
	}
	var found []policy.Layer
	for _, layer := range layers {
		rules := slices.DeleteFunc(slices.Clone(layer.Rules), func(r policy.Rule) bool { return !r.Active() || !fits(r) || known[ruleKey(r)] })
		if len(rules) > 0 {
			found = append(found, policy.Layer{Origin: layer.Origin, Rules: rules})
		}
	}
	return found
}

func isLiveDeny(r policy.Rule) bool {
	return r.Kind == policy.Hide || r.Kind == policy.Protect || r.Kind == policy.DenyHost
}

// newDenies returns the denies that were written since the settings were read.
func (d *declaration) newDenies(loaded *settings.Loaded) []policy.Layer {
	layers := d.unknown(loaded.Layers, isLiveDeny)
	for _, layer := range layers {
		for i := range layer.Rules {
			// The sandbox may have written a project's file. A placeholder in the
			// private home would tell it which files the real one holds.
			layer.Rules[i].Latent = layer.Origin == policy.Project
		}
	}
	return layers
}

// awaitingLaunch returns the other rules that were written since, as ignored.
func (d *declaration) awaitingLaunch(loaded *settings.Loaded) (rules []policy.Rule) {
	const reason = "this sandbox does not have it; it applies from the next launch"
	for _, layer := range d.unknown(loaded.Layers, func(r policy.Rule) bool { return !isLiveDeny(r) }) {
		for _, r := range layer.Rules {
			r.Origin = layer.Origin
			rules = append(rules, r.Ignore(reason))
		}
	}
	if loaded.ReadOnly && !d.readOnly {
		rules = append(rules, policy.Rule{Kind: policy.Setting, Target: "read-only", Source: "settings"}.Ignore(reason))
	}
	return rules
}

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
	for _, r := range loaded.Registries {
		if r.Origin == policy.Project {
			sources = append(sources, r.Source)
		}
	}
	return sources
}

// withTrust returns the declaration with the project's grants as the user has
// now trusted them, and the targets that are new.
func (d *declaration) withTrust(privateHome string) (*declaration, []string, error) {
	loaded, err := d.loadSettings()
	if err != nil {
		return nil, nil, err
	}
	next := *d
	next.trusted, next.fixedAtLaunch = slices.Concat(d.trusted, projectSources(loaded)), nil
	layers := slices.DeleteFunc(loaded.Layers, func(layer policy.Layer) bool { return layer.Origin != policy.Project })
	if registries := slices.DeleteFunc(loaded.Registries, func(r policy.Rule) bool { return r.Origin != policy.Project }); len(registries) > 0 {
		request := toolchain.Request{Dirs: d.dirs, Env: d.env, Roots: locate.New().Roots(d.layers...), Home: privateHome}
		layer, err := toolchain.Registries(context.Background(), request, registries)
		if err != nil {
			return nil, nil, err
		}
		layers = append(layers, layer)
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
				next.fixedAtLaunch = append(next.fixedAtLaunch, string(r.Kind)+" "+r.Target)
			} else {
				changed = append(changed, r.Target)
			}
		}
		layer.Rules = slices.DeleteFunc(layer.Rules, needsLaunch)
		next.layers = append(next.layers, layer)
	}
	return &next, changed, nil
}
