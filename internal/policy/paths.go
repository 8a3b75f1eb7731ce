package policy

import (
	"fmt"
	"maps"
	"path"
	"slices"
)

// An Access is what a sandbox finds at a path.
type Access int

// Only Readable and Writable show the real file.
const (
	Absent  Access = iota // no rule brings it in
	Hidden                // a rule covers it
	Private               // the sandbox's own home or temporary directory
	Readable
	Writable
)

// Real reports whether the sandbox sees the machine's own file.
func (a Access) Real() bool { return a >= Readable }

// settlePaths applies the exceptions to "deeper wins, then deny wins", by
// taking the losing rules out of force. What is left needs no exceptions.
func (p *Policy) settlePaths() {
	for i, r := range p.rules {
		if r.Active() && r.Kind.IsPath() && r.Kind.IsGrant() {
			p.settleGrant(i)
		}
	}
	for i, r := range p.rules {
		if !r.Active() || r.Origin != Builtin || r.Fixed || r.Glob || (r.Kind != Hide && r.Kind != Protect) {
			continue
		}
		for _, j := range p.byPath[r.Target] {
			if grant := p.rules[j]; grant.Active() && grant.Origin == User && opposes(r, grant) {
				p.rules[i] = r.Ignore("granted by name in " + grant.Source)
			}
		}
	}
}

func (p *Policy) settleGrant(i int) {
	grant := p.rules[i]
	var kept []string
	var reason string
	for _, at := range grant.Paths() {
		deny := p.blocker(grant, at)
		if deny == nil {
			kept = append(kept, at)
			continue
		}
		reason = fmt.Sprintf("%s is %s (%s)", deny.Target, deny.Kind.participle(), deny.Source)
		if !deny.Fixed && entersByLink(grant, *deny) {
			reason += ", and the link " + grant.Via + " cannot reopen it; name it if you mean it"
		}
		p.byPath[at] = slices.DeleteFunc(p.byPath[at], func(j int) bool { return j == i })
	}
	switch {
	case reason != "" && len(kept) == 0:
		p.overrule(i, reason)
	case grant.Glob:
		p.rules[i].Matches = kept
	}
}

// blocker returns the deny that the grant at this path may not override.
func (p *Policy) blocker(grant Rule, at string) *Rule {
	for _, dir := range Lineage(at) {
		for _, j := range p.byPath[dir] {
			if deny := &p.rules[j]; opposes(*deny, grant) && !p.reopens(grant, *deny, dir, dir == at) {
				return deny
			}
		}
	}
	return nil
}

func opposes(deny, grant Rule) bool {
	return grant.Kind.IsGrant() && (deny.Kind == Hide || deny.Kind == Protect && grant.Kind == Write)
}

// reopens reports whether a grant at or below the denied dir holds.
func (p *Policy) reopens(grant, deny Rule, dir string, same bool) bool {
	switch {
	case deny.Fixed:
		return grant.Origin == Builtin && !same
	case grant.Glob && deny.Origin == Builtin:
		return false // a pattern does not name anything
	case entersByLink(grant, deny):
		return false
	case same && deny.Kind == Protect && deny.Origin != Builtin:
		return true // both stand, and together they mean read-only
	case grant.Yields, grant.Imported && deny.Kind == Protect:
		return false
	case grant.Imported && !deny.Imported && deny.Origin != Builtin && !Within(p.frame.Home, dir):
		return false // it was not written with usher's own denies in mind
	case same:
		return deny.Origin == Builtin && grant.Origin == User
	case grant.Origin == User || grant.Origin == deny.Origin:
		return true
	default:
		// The home is private anyway, so hiding it all takes nothing away.
		return deny.Kind == Hide && Within(p.frame.Home, dir)
	}
}

// entersByLink reports whether a grant of the user's lands in a path that usher
// hides only because of a link. An earlier sandbox may have made that link, so
// the user did not name the path. Sockets are exempt, as most are known by a
// link into /run.
func entersByLink(grant, deny Rule) bool {
	if grant.Via == "" || grant.NoFollow || grant.Origin != User || grant.Kind == Socket || deny.Origin != Builtin || deny.Kind != Hide {
		return false
	}
	return !Within(grant.Via, deny.Target) && (deny.Via == "" || !Within(grant.Via, deny.Via))
}

// settleWatched finds the denies of missing paths that hold all the same,
// because the sandbox could not reach the path if it were there.
func (p *Policy) settleWatched() {
	var dir string // neighbours mostly share one
	var around Access
	for i := range p.rules {
		r := &p.rules[i]
		if r.Status != Watched || r.Glob {
			continue
		}
		if parent := path.Dir(r.Target); parent != dir {
			dir = parent
			around, _ = p.access(dir)
		}
		if !around.exposes(r.Kind) {
			r.Status = Enforced
		}
	}
}

// Exposes reports whether a Hide or Protect rule on a path takes away
// something that the rules above it grant.
func (p *Policy) Exposes(kind Kind, at string) bool {
	access, _ := p.access(path.Dir(at))
	return access.exposes(kind)
}

func (a Access) exposes(deny Kind) bool { return a == Writable || deny == Hide && a == Readable }

func (k Kind) participle() string {
	if k == Hide {
		return "hidden"
	}
	return "protected"
}

// Boundaries returns, in sorted order, every path at which Access can differ
// from that of the parent directory, but for those that are only watched.
func (p *Policy) Boundaries() []string {
	all := []string{p.frame.Home, TempDir}
	for at, indexes := range p.byPath {
		if slices.ContainsFunc(indexes, func(i int) bool { return p.rules[i].Status == Enforced || p.rules[i].Glob }) {
			all = append(all, at)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Access returns what the sandbox finds at a clean absolute path with no
// links in it, and the rule that decides so, if any does.
func (p *Policy) Access(at string) (Access, *Rule) {
	access, by := p.access(at)
	if by < 0 {
		return access, nil
	}
	rule := p.rules[by].clone()
	return access, &rule
}

func (p *Policy) access(at string) (Access, int) {
	access, by := Absent, -1
	for _, dir := range Lineage(at) {
		private := dir == p.frame.Home || dir == TempDir
		if private {
			access, by = Private, -1
		}
		here := p.byPath[dir]
		if len(here) == 0 {
			continue
		}
		// At one path, each kind overrides those before it.
		for _, kind := range []Kind{Socket, Device, Read, Write, Protect, Hide} {
			for _, i := range here {
				if r := &p.rules[i]; r.Kind == kind && r.Active() {
					if next, applies := r.apply(access, private); applies {
						access, by = next, i
					}
				}
			}
		}
	}
	return access, by
}

func (r *Rule) apply(outer Access, privateRoot bool) (Access, bool) {
	switch r.Kind {
	case Write:
		return Writable, true
	case Read:
		return Readable, outer != Writable || !r.Additive && r.Origin != Builtin
	case Protect:
		return Readable, outer == Writable
	case Hide:
		return Hidden, outer.Real() || !privateRoot && !r.Latent
	default:
		return Readable, r.Kind == Device || !outer.Real() // /dev is never the machine's
	}
}

// Holder returns the rule under which writes to exactly this path are held, or
// nil if they are allowed or refused.
func (p *Policy) Holder(at string) *Rule {
	var holder *Rule
	for _, i := range p.byPath[at] {
		switch r := &p.rules[i]; {
		case !r.Active() || r.Kind.IsGrant():
		case r.Holding == Refuse:
			return nil
		case holder == nil:
			rule := r.clone()
			holder = &rule
		}
	}
	if holder == nil || !p.Exposes(Protect, at) {
		return nil
	}
	return holder
}

// NamedPaths returns, in sorted order, the paths of Boundaries and those that are only watched.
func (p *Policy) NamedPaths() []string {
	all := slices.AppendSeq([]string{p.frame.Home, TempDir}, maps.Keys(p.byPath))
	slices.Sort(all)
	return slices.Compact(all)
}
