package resolve

import (
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sandbox/home"
)

// inheritWorktree starts a new worktree from the main one, and returns what to say of that.
func (s *Location) inheritWorktree(privateHome string) []policy.Note {
	if s.Options.Seat != "" || s.Options.Bare || s.CheckWorkspace() != nil {
		return nil
	}
	note := policy.Note{Level: policy.Warning, Source: "worktree"}
	taken, err := settings.Inherit(s.Dirs, s.Workspace)
	if err != nil {
		note.Message = "what it takes over from the main worktree could not be saved: " + err.Error()
		return []policy.Note{note}
	}
	if taken != nil && home.CopyCaches(home.Path(s.Dirs, taken.Main), privateHome) {
		taken.What = append(taken.What, "caches")
	}
	if taken == nil || len(taken.What) == 0 {
		return nil
	}
	note.Message = "it starts from the main worktree, " + s.Dirs.Short(taken.Main) + ", with its " + strings.Join(taken.What, ", ") +
		"; it inherits no secret, and nothing flows back"
	return []policy.Note{note}
}
