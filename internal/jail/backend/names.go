package backend

import (
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
)

// NameRules returns a policy as the gate checks it. With anyCase, the names of
// the workspace's file system match in any case.
func NameRules(p *policy.Policy, files Files, anyCase bool) []jail.NameRule {
	rules := []jail.NameRule{{Path: "/dev/shm", Action: jail.Own}}
	add := func(at string, action jail.Action) {
		rules = append(rules, jail.NameRule{Path: at, Action: action, AnyCase: anyCase})
	}
	for _, at := range p.NamedPaths() {
		access, by := p.Access(at)
		holder := p.Holder(at)
		switch {
		case access == policy.Private && (at == p.Frame().Home || at == policy.TempDir):
			add(at, jail.Own)
		case access == policy.Writable:
			add(at, jail.Allow)
		case access == policy.Hidden && by.Kind == policy.Hide:
			add(at, jail.Hide)
		case access != policy.Readable:
		case holder == nil && !p.Exposes(policy.Protect, at):
			add(at, jail.Show)
		case holder == nil:
			add(at, jail.Protect)
		default:
			if add(at, jail.Hold); holder.Holding == policy.HoldConfig {
				add(at+".lock", jail.Lock)
				add(path.Dir(at), jail.OnlyDirectory)
			}
		}
	}
	for r := range p.Each(policy.Hide, policy.Protect) {
		action := jail.Protect
		if r.Kind == policy.Hide {
			action = jail.Hide
		} else if r.Holding == policy.Refuse && !r.Glob && p.Holder(holderAbove(p, r.Target)) != nil {
			add(r.Target, action) // to the mounts it is read-only already
		}
		for _, link := range files.Links(r.Via) {
			if p.Exposes(policy.Protect, link.Path) {
				add(link.Path, jail.Pin)
			}
		}
		if r.Glob {
			rules = append(rules, patternRules(r, action, anyCase)...)
		} else if r.Via != "" && p.Exposes(r.Kind, r.Via) { // for when a file takes the link's place
			add(r.Via, action)
		}
	}
	return rules
}

// holderAbove returns the nearest directory above a path whose writes are held, or "/".
func holderAbove(p *policy.Policy, at string) string {
	for at = path.Dir(at); at != "/" && p.Holder(at) == nil; {
		at = path.Dir(at)
	}
	return at
}

func patternRules(r policy.Rule, action jail.Action, anyCase bool) (rules []jail.NameRule) {
	var except []string
	for _, pattern := range r.Except {
		except = slices.Concat(except, policy.Alternatives(pattern))
	}
	for _, pattern := range policy.Alternatives(r.Target) {
		rules = append(rules, jail.NameRule{Path: strings.TrimSuffix(pattern, "/**"), Pattern: true, Except: except, AnyCase: anyCase, Action: action})
	}
	return rules
}
