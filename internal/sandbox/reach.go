package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/printable"
)

// describeEdit adds to a reach all that falls short of "in force now".
func (s *Sandbox) describeEdit(e resolve.Edit, reach *control.Reach) {
	r, outdated := s.resolved.Load(), plans(s.jail.Outdated())
	if e.AboutFiles() && len(reach.Changed) > 0 && !s.jail.Live() {
		reach.Effect = control.NextCommand
	}
	note := func(text string) { reach.Notes = append(reach.Notes, text) }
	switch {
	case e.Trust:
		s.describeTrust(e, reach, outdated)
	case e.Kind == policy.Host && e.Remove:
		for _, target := range reach.Changed {
			host, _ := policy.ParseHost(target) // readTargets has checked it
			if verdict := r.CanConnect(host.Host, cmp.Or(host.Port, 443)); verdict.Allowed {
				note(target + " can still be reached, as " + verdict.Reason)
			}
		}
	case e.Kind == policy.Read:
		for _, dir := range reach.Changed {
			if verdict := r.CanWrite(dir, dir); verdict.Allowed {
				note(printable.Quote(dir) + " can also be written, as " + printable.Quote(verdict.Reason))
			}
		}
	case e.Kind == policy.Write:
		for _, dir := range e.Targets {
			changed := slices.Contains(reach.Changed, dir)
			switch verdict := r.CanWrite(dir, dir); {
			case e.Remove && !verdict.Allowed && outdated.allow(dir, r.CanRead(dir).Allowed):
				reach.Kept = append(reach.Kept, dir)
			case !changed:
			case e.Remove && verdict.Allowed:
				note(printable.Quote(dir) + " can still be written, as " + printable.Quote(verdict.Reason))
			case !e.Remove && !verdict.Allowed:
				note(printable.Quote(dir) + " can only be read: " + printable.Quote(verdict.Reason))
			}
			if changed && e.Remove {
				reach.Holders = append(reach.Holders, s.holders(dir, r)...)
			}
		}
	}
}

// describeTrust names the project's grants that only a launch can give or take.
func (s *Sandbox) describeTrust(e resolve.Edit, reach *control.Reach, outdated plans) {
	fixed := slices.Clone(s.resolved.Load().FixedAtLaunch)
	if _, err := os.Lstat(filepath.Join(s.at.Workspace, settings.MCPFile)); err == nil && s.agent != nil {
		fixed = append(fixed, "the servers in "+settings.MCPFile)
	}
	if !e.Remove {
		for _, what := range fixed {
			reach.Notes = append(reach.Notes, printable.Quote(what)+" can change only with the next launch")
		}
		return
	}
	reach.Kept = fixed
	for _, target := range reach.Changed {
		if !filepath.IsAbs(target) {
			continue
		}
		r := s.resolved.Load()
		if !r.CanRead(target).Allowed && outdated.allow(target, false) || !r.CanWrite(target, target).Allowed && outdated.allow(target, true) {
			reach.Kept = append(reach.Kept, target)
		}
		reach.Holders = append(reach.Holders, s.holders(target, r)...)
	}
}

// plans are those under which commands started and still run.
type plans []jail.Plan

// allow reports whether one of those commands can reach a path.
func (all plans) allow(at string, write bool) bool {
	return slices.ContainsFunc(all, func(plan jail.Plan) bool {
		kind := plan.KindAt(at)
		return kind == jail.Writable || !write && kind.Real()
	})
}

// holders returns one entry for each process that holds something in dir that
// it could no longer open for writing.
func (s *Sandbox) holders(dir string, r *resolve.Resolution) []jail.Holder {
	found := slices.DeleteFunc(s.jail.Holders(dir), func(h jail.Holder) bool { return r.CanWrite(h.Path, dir).Allowed })
	return slices.CompactFunc(found, func(a, b jail.Holder) bool { return a.PID == b.PID })
}
