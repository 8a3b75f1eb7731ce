package paths

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/usher/usher/internal/policy"
)

// Confine adjusts the rules that depend on what the others grant. A deny for
// the whole disk becomes one for each granted tree, and the sockets in a tree
// that another tool's file grants are hidden, as that tool refuses them all.
func (l *Locator) Confine(layers []policy.Layer) []policy.Layer {
	layers = slices.Clone(layers)
	for i, layer := range layers {
		if !slices.ContainsFunc(layer.Rules, coversDisk) {
			continue
		}
		trees := l.trees(layers, func(r policy.Rule, origin policy.Origin) bool {
			return r.Kind == policy.Write || origin != policy.Builtin || r.Source == "git"
		})
		layers[i].Rules = nil
		for _, r := range layer.Rules {
			if coversDisk(r) {
				layers[i].Rules = append(layers[i].Rules, inTrees(r, trees)...)
			} else {
				layers[i].Rules = append(layers[i].Rules, r)
			}
		}
	}
	return append(layers, l.importedSockets(layers)...)
}

func coversDisk(r policy.Rule) bool {
	if !r.Glob || !r.Active() || r.Kind.IsGrant() {
		return false
	}
	base, rest := policy.SplitGlob(r.Target)
	return base == "/" && strings.Contains(rest, "**")
}

// trees returns the real paths of some Read and Write rules, without those
// that lie in another.
func (l *Locator) trees(layers []policy.Layer, counts func(policy.Rule, policy.Origin) bool) []string {
	all := make(map[string]bool)
	for _, layer := range layers {
		for _, r := range layer.Rules {
			if r.Kind != policy.Write && r.Kind != policy.Read || !r.Active() || !counts(r, layer.Origin) {
				continue
			}
			if r.Glob {
				r.Target, _ = policy.SplitGlob(r.Target)
			}
			if p := l.Find(r.Target); p.Info != nil {
				all[p.Path] = true
			}
		}
	}
	var tops []string
	for tree := range all {
		// The root does not reach into the home or /tmp, and cannot be scanned.
		if tree == "/" || !slices.ContainsFunc(policy.Lineage(path.Dir(tree))[1:], func(dir string) bool { return all[dir] }) {
			tops = append(tops, tree)
		}
	}
	slices.Sort(tops)
	return tops
}

// inTrees returns the rules that say within each tree what r says of the disk.
func inTrees(r policy.Rule, trees []string) (rules []policy.Rule) {
	pattern := r.Target
	r.Detail = pattern + " holds in the granted trees"
	for _, tree := range trees {
		for _, rest := range remainders(strings.Split(pattern[1:], "/"), strings.FieldsFunc(tree, func(c rune) bool { return c == '/' })) {
			own := r
			if own.Target = path.Join(policy.EscapeGlob(tree), rest); rest == "" {
				own.Target, own.Glob = tree, false
			}
			rules = append(rules, own)
		}
	}
	return rules
}

// remainders returns what is left of a pattern below a directory, for each way
// in which it can match that far. "" stands for the directory itself.
func remainders(parts, names []string) []string {
	reached := []int{0} // indexes into parts
	for _, name := range names {
		var next []int
		for _, i := range reached {
			for ; i < len(parts) && parts[i] == "**"; i++ {
				next = append(next, i)
			}
			if i == len(parts) {
				return []string{""}
			}
			if doublestar.MatchUnvalidated(parts[i], name) {
				next = append(next, i+1)
			}
		}
		reached = slices.Compact(slices.Sorted(slices.Values(next)))
	}
	var rests []string
	for _, i := range reached {
		rests = append(rests, strings.Join(parts[i:], "/"))
	}
	return rests
}

func (l *Locator) importedSockets(layers []policy.Layer) []policy.Layer {
	imported := l.trees(layers, func(r policy.Rule, _ policy.Origin) bool { return r.Imported })
	if len(imported) == 0 {
		return nil
	}
	own := l.trees(layers, func(r policy.Rule, origin policy.Origin) bool { return !r.Imported && origin != policy.Builtin })
	within := func(trees []string, at string) bool {
		return slices.ContainsFunc(trees, func(tree string) bool { return policy.Within(at, tree) })
	}
	if !slices.ContainsFunc(imported, func(tree string) bool { return !within(own, tree) }) {
		return nil
	}
	// Those that appear later may be the sandbox's own.
	if l.Earlier != nil {
		l.sockets = l.Earlier.sockets
	} else {
		l.sockets = boundSockets()
	}
	hidden := policy.Layer{Origin: policy.Builtin}
	for _, socket := range l.sockets {
		if p := l.Find(socket); p.Info != nil && p.Info.Mode()&os.ModeSocket != 0 && within(imported, p.Path) && !within(own, p.Path) {
			hidden.Rules = append(hidden.Rules, policy.Rule{Kind: policy.Hide, Target: p.Path, Source: "built-in: sockets in an imported grant", Latent: true})
		}
	}
	return []policy.Layer{hidden}
}

// boundSockets returns the paths of the machine's Unix sockets. Only Linux
// lists them; the sandbox of macOS refuses sockets by itself.
func boundSockets() (sockets []string) {
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if i := strings.Index(line, " /"); i >= 0 {
			sockets = append(sockets, strings.TrimSuffix(line[i+1:], "\n"))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(sockets)))
}
