package paths

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/usher/usher/internal/policy"
)

// Roots returns the real paths that the layers' write rules name.
func (l *Locator) Roots(layers ...policy.Layer) []string {
	var roots []string
	files := new(scan)
	for _, layer := range layers {
		for _, r := range layer.Rules {
			if r.Kind != policy.Write || !r.Active() {
				continue
			}
			paths := []string{r.Target}
			if r.Glob {
				paths = l.match(r, files).paths // Layers reports an error
			}
			for _, at := range paths {
				if p := l.Find(at); p.Info != nil && (!r.NoFollow || len(p.Links) == 0) {
					roots = append(roots, p.Path)
				}
			}
		}
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// Layers returns copies of the layers with every path made real. A sandbox
// can write in each of roots.
func (l *Locator) Layers(layers []policy.Layer, roots []string) ([]policy.Layer, error) {
	res := resolver{Locator: l, scan: newScan(layers), roots: make(map[string]bool, len(roots))}
	for _, root := range roots {
		res.roots[root] = true
	}
	if l.Gate.Attributes {
		l.granted = l.grants(layers, true)
	}
	out := make([]policy.Layer, len(layers))
	for i, layer := range layers {
		res.out = &out[i]
		*res.out = policy.Layer{Origin: layer.Origin, Rules: make([]policy.Rule, 0, len(layer.Rules)), Notes: slices.Clone(layer.Notes)}
		for _, r := range layer.Rules {
			if err := res.rule(r); err != nil {
				return nil, fmt.Errorf("%s: %w", r.Source, err)
			}
		}
	}
	l.Earlier = nil // or each locator would keep all before it in memory
	return out, nil
}

// A resolver copies rules into a layer, with their paths made real.
type resolver struct {
	*Locator
	scan  *scan
	roots map[string]bool
	out   *policy.Layer
}

func (res *resolver) keep(r policy.Rule) { res.out.Rules = append(res.out.Rules, r) }

func (res *resolver) rule(r policy.Rule) error {
	switch {
	case !r.Active() || !r.Kind.IsPath():
		res.keep(r)
	case r.Glob:
		return res.pattern(r)
	case r.Kind.IsGrant():
		return res.grant(r)
	default:
		res.deny(r)
	}
	return nil
}

const (
	missing   = "it does not exist; create it first, or check the spelling"
	unmatched = "it matches nothing that can be granted"
)

// drop leaves a rule without effect, or fails if the user has just typed it.
func (res *resolver) drop(r policy.Rule, reason string) error {
	switch {
	case r.Required:
		return fmt.Errorf("%s: %s", r.Target, reason)
	case res.out.Origin != policy.Builtin:
		res.keep(r.Ignore(reason))
		if !r.Kind.IsGrant() {
			res.out.WarnAs(policy.Grave, r.Source, "%s: %s", r.Target, reason)
		} else if !r.Optional || reason != missing && reason != unmatched {
			res.out.Warn(r.Source, "%s: %s", r.Target, reason)
		}
	}
	return nil
}

func (res *resolver) grant(r policy.Rule) error {
	p := res.Find(r.Target)
	reason := res.objection(r, p)
	// Git replaces a file by removing it first. Its grant must outlast that moment,
	// or the new file would be held.
	replaceable := r.Kind == policy.Write && res.GrantedFiles != nil && res.inRoot(path.Dir(p.Path))
	if replaceable && reason == missing {
		if _, seen := res.GrantedFiles.Load(p.Path); seen {
			res.keep(retarget(r, p))
			return nil
		}
	}
	if reason != "" {
		return res.drop(r, reason)
	}
	if replaceable && p.Info.Mode().IsRegular() {
		res.GrantedFiles.Store(p.Path, true)
	}
	if r.Kind == policy.Write && rootIsShutOut(p.Info) {
		res.out.Warn(r.Source, "%s belongs to another user, and root has no special rights in a sandbox; run usher as its owner to write there", p.Path)
	}
	res.keep(retarget(r, p))
	return nil
}

func (res *resolver) inRoot(dir string) bool {
	return slices.ContainsFunc(policy.Lineage(dir), func(root string) bool { return res.roots[root] })
}

// writable reports whether a sandbox can write in a directory, or once could.
// The past does not count against built-in grants, which vet their own links.
func (res *resolver) writable(dir string) bool {
	return slices.ContainsFunc(policy.Lineage(dir), func(root string) bool {
		return res.roots[root] || res.out.Origin != policy.Builtin && res.OnceWritten != nil && res.OnceWritten(root)
	})
}

// objection says why a grant cannot be given at a place, if it cannot.
func (res *resolver) objection(r policy.Rule, p Place) string {
	if r.NoFollow && len(p.Links) > 0 {
		return "it now leads to " + p.Path + ", which is not what was granted; grant that path if you mean it"
	}
	if weak := p.Steerable(res.writable); slices.Contains(p.Left, weak) {
		return "it passes through " + weak + ", which a sandbox can write; if you mean " + p.Path + ", name that"
	} else if weak != "" {
		return "a sandbox could have written the link " + weak + "; if you mean " + p.Path + ", name that"
	}
	switch {
	case p.Locked != "":
		return "you have no permission to enter " + p.Locked
	case p.Info == nil:
		return missing
	case r.Kind == policy.Socket && p.Info.Mode()&fs.ModeSocket == 0:
		return "it is not a socket"
	case r.Kind == policy.Device && (!policy.Within(p.Path, "/dev") || p.Path == "/dev" || p.Info.Mode()&(fs.ModeDevice|fs.ModeDir) == 0):
		return "it is not a device, or a directory of them, under /dev"
	case r.Kind == policy.Device && (policy.Within(p.Path, "/dev/pts") || policy.Within(p.Path, "/dev/shm")),
		r.Kind != policy.Device && virtual(p.Path):
		return "each sandbox has a /dev and a /proc of its own; to use a device, pass --device"
	}
	return ""
}

func virtual(at string) bool { return policy.Within(at, "/dev") || policy.Within(at, "/proc") }

// retarget aims a rule at the place that its path leads to.
func retarget(r policy.Rule, p Place) policy.Rule {
	if len(p.Links) > 0 {
		r.Via = r.Target
	}
	r.Target = p.Path
	return r
}

func (res *resolver) deny(r policy.Rule) {
	p := res.Find(r.Target)
	if virtual(p.Path) && len(p.Links) == 0 {
		_ = res.drop(r, "each sandbox has a /dev and a /proc of its own, which rules do not reach")
		return
	}
	r = retarget(r, p)
	switch {
	case virtual(p.Path):
		r.Target = p.Links[0].Path // such as a link to /dev/null; only the link is at stake
	case p.Locked != "" && owned(res.Info(p.Locked)):
		// A sandbox could unlock it again, and nothing inside can be covered.
		r.Target, r.Detail = p.Locked, "in place of "+p.Path+", as this directory cannot be searched"
	case p.Locked == "" && p.Info == nil && !res.Gate.Enforces(r):
		r.Status, r.Reason = policy.Watched, "it does not exist, so it cannot be covered yet"
	}
	res.keep(r)
}

func (res *resolver) pattern(r policy.Rule) error {
	found := res.match(r, res.scan)
	if errors.Is(found.err, errWholeDisk) {
		return res.drop(r, found.err.Error())
	} else if found.err != nil && res.Earlier == nil {
		return found.err
	}
	r.Matches = nil
	for _, at := range found.paths {
		switch p := res.Find(at); {
		case r.Kind.IsGrant():
			if res.objection(r, p) == "" {
				r.Matches = append(r.Matches, p.Path)
			}
		case len(p.Links) > 0:
			// As a rule of its own, the link is held in place too.
			single := r
			single.Target, single.Glob, single.Except, single.Matches = at, false, nil, nil
			res.deny(single)
		case !virtual(at):
			r.Matches = append(r.Matches, at)
		}
	}
	switch {
	case res.Gate.Enforces(r):
		base, rest := policy.SplitGlob(r.Target)
		if p := res.Find(base); len(p.Links) > 0 { // the gate knows files by their real paths
			r.Via, r.Target = base, path.Join(policy.EscapeGlob(p.Path), rest)
			r.Except = slices.Clone(r.Except)
			for i, except := range r.Except {
				r.Except[i] = strings.Replace(except, policy.EscapeGlob(base), policy.EscapeGlob(p.Path), 1)
			}
		}
	case !r.Kind.IsGrant() && found.err != nil:
		r.Status, r.Reason = policy.Watched, "new matches are not covered: "+found.err.Error()
		res.out.Warn(r.Source, "%s", r.Reason)
		res.lapsed = append(res.lapsed, r)
	case !r.Kind.IsGrant():
		r.Status, r.Reason = policy.Watched, "its matches are covered; files that appear later are only watched"
	case len(r.Matches) == 0:
		return res.drop(r, unmatched)
	}
	res.keep(r)
	return nil
}

// owned reports whether a sandbox could change the file's permissions.
func owned(info fs.FileInfo) bool {
	return info != nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// rootIsShutOut reports whether we can write a file only by root's privileges.
func rootIsShutOut(info fs.FileInfo) bool {
	ourGroup := int(info.Sys().(*syscall.Stat_t).Gid) == os.Getegid()
	return os.Geteuid() == 0 && !owned(info) && info.Mode()&0o002 == 0 && (!ourGroup || info.Mode()&0o020 == 0)
}
