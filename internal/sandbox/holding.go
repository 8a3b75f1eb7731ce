package sandbox

import (
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/git"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/held"
)

var errProtected = held.ErrRefused

// settling is how long writes must pause before held files are announced. A
// checkout often puts back what it has just changed.
const settling = 300 * time.Millisecond

// holding is a sandbox's part in its workspace's held files.
type holding struct {
	held.Keeper
	writing sync.Mutex // one write at a time, with the mounts that it needs

	mu        sync.Mutex
	timer     *time.Timer
	announced []string
}

// holder returns the rule under which a path's writes are held. A copy of a
// directory would show what another rule hides in it.
func holder(p *policy.Policy, at string) *policy.Rule {
	for r := range p.Each(policy.Hide, policy.Write) {
		if slices.ContainsFunc(r.Paths(), func(inner string) bool { return policy.Within(inner, at) }) {
			return nil
		}
	}
	return p.Holder(at)
}

func (s *Sandbox) openHeld() {
	k, opts := &s.held.Keeper, s.at.Options
	k.Store = held.Store{Dirs: s.at.Dirs, Owner: s.at.HomeOwner()}
	k.Template = Request{Sandbox: s.name, Workspace: s.at.Workspace, Seat: opts.Seat}
	k.CanMount = s.resolved.Load().Gate.On && Has(s.backend.Name(), jail.HeldFiles) && !opts.Bare && s.at.Dirs.Trial == ""
	k.TreeOf = func(path string) *git.Tree {
		if tree, found := s.resolved.Load().Git.TreeOf(path); found {
			return &tree
		}
		return nil
	}
	s.closeWith(k)
}

func (s *Sandbox) holdWrite(q jail.Question) jail.Answer {
	s.held.writing.Lock()
	defer s.held.writing.Unlock()
	r := s.resolved.Load()
	rule := holder(r.Policy, q.Root)
	if rule == nil {
		s.refusedWrite(q, nil)
		return jail.Answer{}
	}
	before := s.held.Paths()
	answer, replan, err := s.held.Decide(held.Write{Question: q, Rule: *rule})
	if err != nil {
		s.refusedWrite(q, err)
		return jail.Answer{}
	}
	if replan && s.watcher.Refresh() != nil {
		return jail.Answer{Errno: syscall.EIO}
	}
	if !slices.Equal(before, s.held.Paths()) {
		go s.refreshOthers()
	}
	s.held.mu.Lock()
	defer s.held.mu.Unlock()
	if s.held.timer == nil {
		s.held.timer = time.AfterFunc(settling, s.announceHeld)
	}
	s.held.timer.Reset(settling)
	return answer
}

// refreshOthers has the workspace's other sandboxes show the same copies, as they share git's index.
func (s *Sandbox) refreshOthers() {
	running, _ := control.List(s.at.Dirs) // each catches up at its own next held write
	running = slices.DeleteFunc(running, func(a control.Address) bool { return a.Scope != control.Scope(s.at) || a.Name == s.name })
	control.AskAll(running, control.Request{Refresh: true})
}

// announceHeld tells of the copies that have come to differ from their files, or no longer do.
func (s *Sandbox) announceHeld() {
	s.held.mu.Lock()
	defer s.held.mu.Unlock()
	if s.held.timer == nil {
		return
	}
	pending, _ := s.held.List() // usher requests reports a broken store
	var now []string
	for _, r := range pending {
		if now = append(now, r.ID); !slices.Contains(s.held.announced, r.ID) {
			s.announce(r)
		}
	}
	for _, id := range s.held.announced {
		if !slices.Contains(now, id) {
			s.attendants.settled(id)
		}
	}
	s.held.announced = now
}

// Held returns the workspace's held files that this sandbox was shown.
func (s *Sandbox) Held() []Request {
	if len(s.held.Copies()) == 0 {
		return nil
	}
	pending, _ := s.held.List() // usher requests reports a broken store
	return oldestFirst(pending)
}
