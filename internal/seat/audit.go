package seat

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/environment"
	"github.com/usher/usher/internal/gateway"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/settings"
	"github.com/usher/usher/internal/statefile"
	"github.com/usher/usher/internal/survey"
)

// Allowance returns the most that a server may declare without asking.
func (site Site) Allowance() (settings.Daemon, error) {
	loaded, err := settings.Load(settings.Request{Dirs: site.Dirs, Env: site.Env, NoImport: true})
	if err != nil {
		return settings.Daemon{}, err
	}
	return loaded.Daemon, nil
}

// Audit judges next's environment, which would take the place of current's.
func (site Site) Audit(current, next *Seat, allow settings.Daemon) (environment.Verdict, error) {
	approved, err := site.approvals(next.Key)
	if err != nil {
		return environment.Verdict{}, err
	}
	// An approval outlasts a change of adapter or model, which grant nothing.
	e := environment.Baseline(next.Environment, "", !next.Inherited())
	e.Model, e.Effort = "", ""
	paths, local := site.paths(next), current.Environment
	if own := site.workspace(next.Key); next.Notes.TakenOver && paths.Workspace != own {
		// The other daemon may have had this directory from the server too.
		e.Workspace.Path = cmp.Or(e.Workspace.Path, paths.Workspace)
		paths.Workspace = own
	}
	if current.Inherited() {
		local = nil
	}
	verdict := environment.Guard{
		Site: paths, Instance: next.InstanceURL, Local: local, Operator: current.Operator(),
		Directories: allow.Directories, Hosts: allow.Hosts, NoShell: allow.NoShell,
		HasGrants: func(name string) bool { return survey.Exists(gateway.GrantFile(site.Dirs, next.Key, name)) },
	}.Audit(e)
	if next.unconfined() {
		problem := environment.Problem{Field: "sandbox", Message: "it would run unconfined, and another program wrote its record"}
		verdict.Refusals = append(verdict.Refusals, environment.Refusal{Reason: environment.NoSandbox, Problem: problem})
	}
	if verdict.Digest != "" && slices.Contains(approved.Digests, verdict.Digest) {
		verdict.Refusals = nil
	}
	if site.trespasses(next, verdict.Paths.Workspace) {
		problem := environment.Problem{Field: "workspace.path", Message: "it lies among usher's own files, or in another seat's workspace"}
		verdict.Refusals, verdict.Digest = append(verdict.Refusals, environment.Refusal{Reason: environment.BadShape, Problem: problem}), ""
	}
	return verdict, nil
}

// trespasses reports whether a workspace is in usher's directories and is not
// the seat's own. A wide daemon.allow, such as the home directory, holds those.
func (site Site) trespasses(s *Seat, workspace string) bool {
	within := func(dir string) bool {
		resolved, err := realPath(dir)
		return err == nil && policy.Within(workspace, resolved)
	}
	return (within(site.Dirs.State) || within(site.Dirs.Config)) && !within(site.paths(s).Workspace)
}

// Recheck judges a seat's own environment again, as links and settings change.
// The MCP entries of a derived one were admitted, and cannot have changed.
func (site Site) Recheck(s *Seat, allow settings.Daemon) (environment.Verdict, error) {
	if !s.Derived() && !s.Inherited() {
		return environment.Verdict{}, nil
	}
	verdict, err := site.Audit(s, s, allow)
	if s.Inherited() {
		return verdict, err
	}
	verdict.Refusals = slices.DeleteFunc(verdict.Refusals, func(r environment.Refusal) bool { return strings.HasPrefix(r.Field, "mcp[") })
	return verdict, err
}

func (site Site) paths(s *Seat) environment.Site {
	return environment.Site{Home: site.Dirs.Home, Workspace: cmp.Or(s.WorkspacePath, site.workspace(s.Key)), Real: realPath}
}

// realPath follows the links in as much of a path as exists.
func realPath(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path {
		return resolved, err
	}
	parent, err := realPath(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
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
	err := readOwn(site.file(approvalsDir, key), &a, &a.Version)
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

func last[T any](list []T, n int) []T { return list[max(0, len(list)-n):] }
