package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/gate"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/printable"
)

func (s *Sandbox) plan(r *resolve.Resolution) jail.Plan {
	plan := backend.Build(r.Policy, r.Files, r.Files.Find(s.privateHome).Path, r.Dirs.Home, r.Spelled)
	if !r.Gate.On {
		return plan
	}
	plan.Names = &jail.Names{Reads: r.Gate.Reads, Attributes: r.Gate.Attributes, Rules: backend.NameRules(r.Policy, r.Files, ignoresCase(r))}
	for rule := range r.Each(policy.Device) {
		plan.Names.Devices = append(plan.Names.Devices, rule.Paths()...)
	}
	for _, input := range r.Git.Inputs {
		for _, tree := range input.Trees {
			plan.Names.Inputs = append(plan.Names.Inputs, jail.Input{Tree: tree, Path: input.Path})
		}
	}
	if r.Gate.Reads {
		s.hidden.adapt(&plan, r)
	}
	return plan
}

// withCopies puts each private copy in the place of its file's cover.
func (s *Sandbox) withCopies(plan jail.Plan, r *resolve.Resolution) jail.Plan {
	for at, source := range s.held.Copies() {
		i := slices.IndexFunc(plan.Mounts, func(m jail.Mount) bool { return m.Path == at && m.Kind == jail.ReadOnly })
		if i >= 0 && holder(r.Policy, at) != nil {
			plan.Mounts[i].Kind, plan.Mounts[i].Source = jail.Copy, source
		}
	}
	return plan
}

// ignoresCase reports whether the workspace's file system does.
func ignoresCase(r *resolve.Resolution) bool {
	dir, name := path.Split(r.Workspace)
	other := strings.ToUpper(name)
	if other == name {
		other = strings.ToLower(name)
	}
	same := func(a, b string) bool { return a != b && os.SameFile(r.Files.Info(a), r.Files.Info(b)) }
	return r.Workspace != "" && (same(dir+other, r.Workspace) || same(r.Workspace+"/.GIT", r.Workspace+"/.git"))
}

// answerGate decides what the gate cannot. A command chose most of the question.
func (s *Sandbox) answerGate(q jail.Question) jail.Answer {
	defer panics.Recover(s.ReportPanic)
	proceed := jail.Answer{Outcome: jail.Proceed}
	switch q.Topic {
	case jail.Stale:
		if s.resolved.Load().Git.Stale() && s.watcher.Refresh() != nil {
			return jail.Answer{Errno: syscall.EIO} // the watcher has raised an alert
		}
		return proceed
	case jail.HeldWrite:
		return s.holdWrite(q)
	case jail.PidFile:
		err := s.pidFiles.check(q.Path)
		if err == nil {
			return proceed
		}
		s.reportWrite(q, err.Error(), "stop that process first, or if the file is stale, remove it outside")
		return jail.Answer{Errno: syscall.EPERM}
	case jail.IndexRead:
		s.freshenIndex(q.Path)
	case jail.Refused:
		s.refusedWrite(q, nil)
	}
	return jail.Answer{}
}

// refusedWrite logs a write, and files a request if a grant would let it through.
func (s *Sandbox) refusedWrite(q jail.Question, cause error) {
	r := s.resolved.Load()
	verdict := r.WhyPath(true, q.Path)
	access, _ := r.Access(q.Path)
	switch {
	case cause == nil && access == policy.Private && paths.Find(path.Dir(q.Path)).Info == nil:
		// The directory is missing outside too. Git finds that out by trying, and then makes it.
	case cause != nil && !errors.Is(cause, errProtected):
		s.reportWrite(q, "it is protected, and cannot be held: "+cause.Error(), "make the change outside")
	case verdict.Allowed:
		s.reportWrite(q, "a protected or hidden file lies at or below that name", "do it outside")
	default:
		s.reportWrite(q, verdict.Reason, verdict.Hint)
		s.refusedPath(request.Write, q.Path)
	}
}

func (s *Sandbox) reportWrite(q jail.Question, reason, hint string) {
	program := printable.Quote(cmp.Or(q.Program, "a program"))
	message := fmt.Sprintf("refused a write to %s by %s: %s", printable.Quote(q.Path), program, printable.Quote(reason))
	s.events.Emit(Event{Kind: Denied, Path: q.Path, Program: program, Message: message, Hint: hint})
}

// TryGate says why the gate cannot run on this machine, or returns nil.
func TryGate() error { return gate.Available() }
