package resolve

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Location says where a sandbox is. Finding one reads no settings.
type Location struct {
	Options Options
	Env     dirs.Environ
	Dirs    dirs.Dirs
	Cwd     string // real

	Workspace string // real; "" for a bare sandbox that has none
	Spelled   string // the workspace as it was named
	Home      string // the real path at which the private home appears
}

// Locate finds the workspace, the home and usher's own directories.
func Locate(opts Options) (Location, error) {
	s := Location{Options: opts, Env: opts.Outside()}
	var err error
	if s.Dirs, err = dirs.Find(s.Env); err != nil {
		return s, err
	}
	if s.Cwd, err = syscall.Getwd(); err != nil && !filepath.IsAbs(opts.Workspace) && !opts.Bare {
		return s, fmt.Errorf("find the current directory: %w; change to one that exists", err)
	}
	files := paths.New()
	if s.Home = files.Find(s.Dirs.Home).Path; s.Home == "/" || s.Home == policy.TempDir {
		return s, fmt.Errorf("HOME is %s, which cannot be made private; set it to a directory of your own", s.Home)
	}
	if opts.Bare && opts.Workspace == "" {
		return s, nil
	}
	s.Spelled = s.Dirs.Abs(opts.Workspace, s.Cwd)
	place := files.Find(s.Spelled)
	if s.Workspace = place.Path; place.Info == nil || !place.Info.IsDir() {
		return s, fmt.Errorf("the workspace %s is not a directory; create it, or name another with -C", s.Spelled)
	}
	return s, nil
}

// CheckWorkspace refuses a workspace that would leave nothing confined.
func (s *Location) CheckWorkspace() error {
	if s.Workspace == "/" || s.Workspace == s.Home {
		return fmt.Errorf("%s is too wide to be a workspace; change to a project's directory, or name one with -C", s.Workspace)
	}
	return nil
}

// workspaceLayer grants the workspace, on the authority of whoever chose it.
func (s *Location) workspaceLayer() policy.Layer {
	layer := policy.Layer{Origin: policy.User}
	if s.Workspace == "" {
		return layer
	}
	if s.Options.Seat != "" || s.Options.Bare {
		layer.Origin = policy.Project
		own := paths.Find(filepath.Join(s.Dirs.State, "workspaces")).Path
		if policy.Within(s.Workspace, own) && s.Workspace != own {
			layer.Origin = policy.Builtin
		}
	}
	layer.Rules = []policy.Rule{{Kind: policy.Write, Target: s.Workspace, Source: workspaceSource, Required: true}}
	return layer
}

const workspaceSource = "workspace"

// StartDir returns where commands start unless they say otherwise.
func (s *Location) StartDir() string {
	if s.Workspace == "" {
		return s.Home
	}
	return s.Workspace
}

// Owner names whose private home and live grants these are.
func (s *Location) Owner() string {
	if s.Options.Seat != "" {
		return "seat:" + s.Options.Seat
	}
	return s.Workspace
}

// grantFlags returns what a grant command needs to reach this sandbox, when it
// is typed where usher was started.
func (s *Location) grantFlags() string {
	switch {
	case s.Options.Seat != "":
		return " --seat " + policy.Quote(s.Options.Seat)
	case s.Workspace != "" && s.Workspace != s.Cwd:
		return " -C " + policy.Quote(s.Workspace)
	default:
		return ""
	}
}

// MakeOwnDirs creates usher's directories, since a missing one could not be
// hidden and a sandbox with a wide grant could then write its own settings.
func (s *Location) MakeOwnDirs() error {
	for _, dir := range []string{s.Dirs.Config, s.Dirs.State} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return fmt.Errorf("%w; set USHER_HOME to a directory that you can write", err)
		}
	}
	return nil
}

// HomeOwner names whose private home the sandbox gets.
func (s *Location) HomeOwner() string { return cmp.Or(s.Options.HomeKey, s.Owner(), "server") }

// agentName names the agent that the options launch, or is "".
func (s *Location) agentName() string {
	if adapter := agent.Recognise(s.Options.Command); adapter != nil && s.Options.Agent == "" {
		return adapter.Name
	}
	return s.Options.Agent
}
