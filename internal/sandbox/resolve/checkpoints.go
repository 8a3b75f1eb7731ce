package resolve

import "github.com/usher/usher/internal/policy/git"

// WantsCheckpoints reports whether the sandbox's work is to be recorded.
func (d *Declaration) WantsCheckpoints() bool {
	o := &d.Options
	return d.Workspace != "" && !o.Bare && !o.NoCheckpoint && (o.Checkpoint || d.Agent != nil || o.Seat != "")
}

// GlobalIgnore returns the patterns that the user has git ignore in every repository.
func (l *Location) GlobalIgnore() []byte {
	return git.GlobalIgnore(git.Request{Dirs: l.Dirs, Env: l.Env, Roots: []string{l.Workspace}})
}
