package resolve

import (
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
)

// The settings can change while a sandbox runs. New denies are taken at once,
// whoever wrote them. A grant arrives only by a command of the user's.

// ruleKey is equal for two rules that were written alike, in whatever file.
func ruleKey(r policy.Rule) string {
	return strings.Join(append([]string{string(r.Kind), r.Target}, r.Except...), "\x00")
}

// unknown returns the layers with only those of their active rules that the
// declaration lacks and that fit.
func (d *Declaration) unknown(layers []policy.Layer, fits func(policy.Rule) bool) []policy.Layer {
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

// NewDenies returns the denies that were written since the settings were read.
func (d *Declaration) NewDenies(loaded *settings.Loaded) []policy.Layer {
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

// AwaitingLaunch returns the other rules that were written since, as ignored.
func (d *Declaration) AwaitingLaunch(loaded *settings.Loaded) (rules []policy.Rule) {
	const reason = "this sandbox does not have it; it applies from the next launch"
	for _, layer := range d.unknown(loaded.Layers, func(r policy.Rule) bool { return !isLiveDeny(r) }) {
		for _, r := range layer.Rules {
			r.Origin = layer.Origin
			rules = append(rules, r.Ignore(reason))
		}
	}
	for _, r := range d.lackedSecrets(loaded) {
		rules = append(rules, r.Ignore(reason))
	}
	if loaded.ReadOnly && !d.readOnly {
		rules = append(rules, policy.Rule{Kind: policy.Setting, Target: "read-only", Source: "settings"}.Ignore(reason))
	}
	return rules
}
