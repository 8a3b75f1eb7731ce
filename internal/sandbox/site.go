package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/usher/usher/internal/dirs"
	"github.com/usher/usher/internal/locate"
	"github.com/usher/usher/internal/policy"
)

// A site says where a sandbox is. Finding one reads no settings.
type site struct {
	opts Options
	env  dirs.Environ
	dirs dirs.Dirs
	cwd  string // real

	workspace string // real; "" for a bare sandbox that has none
	spelled   string // the workspace as it was named
	home      string // the real path at which the private home appears
}

func findSite(opts Options) (site, error) {
	s := site{opts: opts, env: opts.environ()}
	var err error
	if s.dirs, err = dirs.Find(s.env); err != nil {
		return s, err
	}
	if s.cwd, err = syscall.Getwd(); err != nil && !filepath.IsAbs(opts.Workspace) && !opts.Bare {
		return s, fmt.Errorf("find the current directory: %w; change to one that exists", err)
	}
	files := locate.New()
	if s.home = files.Find(s.dirs.Home).Path; s.home == "/" || s.home == policy.TempDir {
		return s, fmt.Errorf("HOME is %s, which cannot be made private; set it to a directory of your own", s.home)
	}
	if opts.Bare && opts.Workspace == "" {
		return s, nil
	}
	s.spelled = s.dirs.Abs(opts.Workspace, s.cwd)
	place := files.Find(s.spelled)
	if s.workspace = place.Path; place.Info == nil || !place.Info.IsDir() {
		return s, fmt.Errorf("the workspace %s is not a directory; create it, or name another with -C", s.spelled)
	}
	return s, nil
}

// checkWorkspace refuses a workspace that would leave nothing confined.
func (s *site) checkWorkspace() error {
	if s.workspace == "/" || s.workspace == s.home {
		return fmt.Errorf("%s is too wide to be a workspace; change to a project's directory, or name one with -C", s.workspace)
	}
	return nil
}

// workspaceLayer grants the workspace, on the authority of whoever chose it.
func (s *site) workspaceLayer() policy.Layer {
	layer := policy.Layer{Origin: policy.User}
	if s.workspace == "" {
		return layer
	}
	if s.opts.Seat != "" || s.opts.Bare {
		layer.Origin = policy.Project
		own := locate.Find(filepath.Join(s.dirs.State, "workspaces")).Path
		if policy.Within(s.workspace, own) && s.workspace != own {
			layer.Origin = policy.Builtin
		}
	}
	layer.Rules = []policy.Rule{{Kind: policy.Write, Target: s.workspace, Source: workspaceSource, Required: true}}
	return layer
}

const workspaceSource = "workspace"

// startDir returns where commands start unless they say otherwise.
func (s *site) startDir() string {
	if s.workspace == "" {
		return s.home
	}
	return s.workspace
}

// owner names whose private home and live grants these are.
func (s *site) owner() string {
	if s.opts.Seat != "" {
		return "seat:" + s.opts.Seat
	}
	return s.workspace
}

// grantFlags returns what a grant command needs to reach this sandbox, when it
// is typed where usher was started.
func (s *site) grantFlags() string {
	switch {
	case s.opts.Seat != "":
		return " --seat " + policy.Quote(s.opts.Seat)
	case s.workspace != "" && s.workspace != s.cwd:
		return " -C " + policy.Quote(s.workspace)
	default:
		return ""
	}
}

// makeOwnDirs creates usher's directories, since a missing one could not be
// hidden and a sandbox with a wide grant could then write its own settings.
func (s *site) makeOwnDirs() error {
	for _, dir := range []string{s.dirs.Config, s.dirs.State} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return fmt.Errorf("%w; set USHER_HOME to a directory that you can write", err)
		}
	}
	return nil
}
