package seat

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/usher/usher/internal/mcpgateway"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/statefile"
)

// Allowance returns the most that a server may declare without asking.
func (site Site) Allowance() (settings.Daemon, error) {
	loaded, err := settings.Load(settings.Request{Dirs: site.Dirs, Env: site.Env, NoImport: true})
	if err != nil {
		return settings.Daemon{}, err
	}
	return loaded.Daemon, nil
}

// guard returns the guard for d, which would take the place of s's environment.
func (site Site) guard(s *Seat, d environment.Declaration) (environment.Guard, error) {
	g := environment.Guard{
		Machine:  environment.Machine{Home: site.Dirs.Home, Workspace: site.workspace(s.Key), Find: paths.Find},
		Instance: s.InstanceURL, Operator: s.Operator(), UsherDirs: []string{site.Dirs.State, site.Dirs.Config},
		HasGrants: func(name string) bool { return survey.Exists(mcpgateway.GrantFile(site.Dirs, s.Key, name)) },
	}
	if s.WorkspacePath != "" && !s.Notes.TakenOver {
		g.Machine.Workspace = s.WorkspacePath
	}
	if d.Environment.HasRepository() {
		g.Machine.Workspace = site.ClonePath(s.Key, d.Environment.Repository)
	}
	if !s.Inherited() {
		g.Local = s.Environment
	}
	if d.Source == environment.FromOperator {
		return g, nil
	}
	allow, allowErr := site.Allowance()
	g.Directories, g.Hosts, g.NoShell = allow.Directories, allow.Hosts, allow.NoShell
	approved, err := site.approvals(s.Key)
	g.Approved = approved.Digests
	if n := s.Notes.Narrowed; n != nil && slices.Contains(approved.Digests, n.Approval) {
		g.Approved = slices.Concat(g.Approved, n.Digests)
	}
	given, givenErr := site.Given(s.Key, s.InstanceURL)
	g.Operator = cmp.Or(given, g.Operator)
	return g, cmp.Or(allowErr, err, givenErr)
}

// admit is the one way from a record to a launch.
func (site Site) admit(s *Seat) (launch environment.Launch, err error) {
	d := s.declaration()
	guard, err := site.guard(s, d)
	if err != nil {
		return launch, err
	}
	launch, err = guard.Admit(d)
	if _, refused := errors.AsType[environment.Refusal](err); refused {
		what := "the server's declaration is no longer allowed"
		if s.Inherited() {
			what = "the environment in its record needs approval"
		}
		err = fmt.Errorf("%s: %w; see `usher daemon approve %s`", what, err, s.Key)
	}
	return launch, err
}

// approvals has a file of its own, so that approving never races the daemon.
type approvals struct {
	Version int      `json:"version"`
	Digests []string `json:"digests"`
}

// keptApprovals lets the declaration in force stay approved while later ones
// wait for the daemon.
const keptApprovals = 8

func (site Site) approvals(key string) (approvals, error) {
	var a approvals
	err := readVersioned(site.file(approvalsDir, key), &a, &a.Version)
	return a, err
}

// Approve admits the one declaration whose verdict has that digest.
func (site Site) Approve(key, digest string) error {
	a, err := site.approvals(key)
	if err != nil {
		return err
	}
	a.Digests = append(a.Digests, digest)
	return statefile.Write(site.file(approvalsDir, key), approvals{formatVersion, last(a.Digests, keptApprovals)})
}

type given struct {
	Version     int                      `json:"version"`
	InstanceURL string                   `json:"instanceUrl"`
	Environment *environment.Environment `json:"environment"`
}

// Give lets an instance declare for a seat anything in e, as if the operator
// had written it into the record. It replaces what was given before.
func (site Site) Give(key, instanceURL string, e *environment.Environment) error {
	return statefile.Write(site.file(givenDir, key), given{formatVersion, instanceURL, e})
}

// Given returns that environment, or nil.
func (site Site) Given(key, instanceURL string) (*environment.Environment, error) {
	var g given
	if err := readVersioned(site.file(givenDir, key), &g, &g.Version); err != nil || g.InstanceURL != instanceURL {
		return nil, err
	}
	return g.Environment, nil
}

func last[T any](list []T, n int) []T { return list[max(0, len(list)-n):] }
