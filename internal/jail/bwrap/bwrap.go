// Package bwrap is the Linux backend for machines that let only bubblewrap
// create namespaces. bubblewrap builds the root from a plan and runs usher's
// supervisor as its first process. A root cannot change once it is built, so
// each new plan gets a jail of its own, in which later commands start.
package bwrap

import (
	"fmt"
	"os"
	"path"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sys/dirs"
)

// Backend implements backend.Backend.
type Backend struct {
	Env dirs.Environ // the variables outside
}

// Name implements backend.Backend.
func (Backend) Name() string { return "bwrap" }

// Gaps implements backend.Backend.
func (Backend) Gaps() []jail.Gap {
	return []jail.Gap{
		{Feature: jail.LiveGrants, Instead: "a directory is added or removed from the next command"},
		{Feature: jail.LastingCovers, Instead: "a denied file that is replaced from outside is covered from the next command, with an alert"},
		{Feature: jail.LastingLoopback, Instead: "commands started after either of those cannot reach the servers or processes of earlier ones"},
		{Feature: jail.PinnedLinks, Instead: "a deny whose path runs through a link in a writable directory is refused"},
		{Feature: jail.HeldFiles, Instead: "a write to a protected file is refused, but for which branch tracks which"},
		{Feature: jail.LowPorts, Instead: "forwarding a port below 1024 is refused"},
	}
}

// Check implements backend.Backend.
func (b Backend) Check(p *policy.Policy) error {
	files := paths.New()
	for _, r := range p.Active(policy.Hide, policy.Protect) {
		if r.Via == "" {
			continue
		}
		for _, link := range files.Links(r.Via) {
			if access, _ := p.Access(path.Dir(link.Path)); access == policy.Writable {
				return fmt.Errorf("%s %s (%s): the bwrap backend cannot keep the link %s from being replaced; put the real file in its place, or use the native backend",
					r.Kind, r.Via, r.Source, link.Path)
			}
		}
	}
	for _, r := range p.Active(policy.Port) {
		if direction, port := r.Port(); direction == policy.Forward && port < 1024 {
			return fmt.Errorf("%s: the bwrap backend cannot forward port %d; use one from 1024 up, or the native backend", r.Source, port)
		}
	}
	program, err := b.Program()
	if err != nil {
		return err
	}
	for _, at := range []string{program, path.Dir(program)} {
		if access, r := p.Access(at); access == policy.Writable {
			return fmt.Errorf("%s: writing to %s would let the sandbox replace %s; grant less, or use the native backend", r.Source, r.Target, program)
		}
	}
	return nil
}

func isRoot() bool { return os.Geteuid() == 0 }
