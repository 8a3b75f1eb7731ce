package seat

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/usher/usher/internal/policy/git"
	"github.com/usher/usher/internal/policy/secret/gitremote"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

// pushes is what the proxy saw of a turn's pushes, whatever the agent says of them.
type pushes struct {
	mu       sync.Mutex
	accepted []string
	failed   map[string]string // why, by branch; "" if the push failed before it named one
}

func (p *pushes) note(e sandbox.Event) {
	if e.Push == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	branch := printable.Line(strings.TrimPrefix(e.Push.Ref, "refs/heads/"))
	switch {
	case e.Push.Problem == "":
		delete(p.failed, branch)
		delete(p.failed, "")
		if !slices.Contains(p.accepted, branch) {
			p.accepted = last(append(p.accepted, branch), commonly.MaxTurnItems)
		}
	case p.failed == nil:
		p.failed = map[string]string{branch: e.Push.Problem}
	case len(p.failed) < commonly.MaxTurnItems:
		p.failed[branch] = e.Push.Problem
	}
}

// tellPushes tells the room of each push that failed and was not made good. It
// returns the branches that the remote took.
func (t *turn) tellPushes(p *pushes, sp *spawn, refusals []sandbox.Event) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, branch := range slices.Sorted(maps.Keys(p.failed)) {
		next := "The commits are still in the seat's clone, so it can push them once that is put right."
		why, _, byRule := strings.Cut(p.failed[branch], gitremote.PushHint)
		if byRule { // a seat is started with no flags
			next = "Ask it to push a branch that matches, or have its operator add one to repository.push."
		}
		t.progress.tell(commonly.Problem{Cause: sentence(fmt.Sprintf("The push of %s failed: %s", cmp.Or(branch, "the seat's work"), why)), Next: next})
	}
	if sp.Environment.Repository.Remote == "" && t.site.anyAtRemoteOf(sp.Paths.Repository, refusals) {
		t.progress.tell(commonly.Problem{
			Cause: "The seat tried to reach the host of its remote, and may neither push nor fetch.",
			Next:  "Its operator can allow that with `usher up --repo PATH --allow-push 'usher/*'`, or fetch its commits from its clone.",
		})
	}
	return p.accepted
}

// anyAtRemoteOf reports whether one of the events is about the host of a checkout's remote.
func (site Site) anyAtRemoteOf(checkout string, events []sandbox.Event) bool {
	if len(events) == 0 {
		return false
	}
	config, _ := git.ReadRemotes(git.Request{Dirs: site.Dirs, Env: site.Env, Workspace: checkout, Roots: []string{checkout}}) // as many as there are
	return slices.ContainsFunc(config.List, func(r git.Remote) bool {
		address, err := gitremote.ParseAddress(r.Fetch[0])
		host := (&url.URL{Host: address.Host}).Hostname()
		return err == nil && slices.ContainsFunc(events, func(e sandbox.Event) bool { return e.Host == host })
	})
}
