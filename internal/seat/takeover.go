package seat

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/protocol/environment"
)

// TakeoverNotes says what does not carry over from a seat that Commonly's CLI
// attached with no environment. Only such a record names no workspace.
func (site Site) TakeoverNotes(s *Seat) []string {
	e := s.declaration().Complete()
	if s.WorkspacePath != "" || s.Adapter == Stub || e.Workspace.Path != "" || e.HasRepository() {
		return nil
	}
	var notes []string
	if s.Derived() && !s.Notes.TakenOver && s.Notes.Operator == nil && e.Sandbox.Trust != "" {
		notes = append(notes, fmt.Sprintf("Commonly's CLI ran this seat with a shell and no jail, and here it has no shell; "+
			"for a jailed shell, set sandbox.mode to %q on the server, or in the file for `usher agent attach --env`", environment.ModeWorkspace))
	}
	// Anyone can write in a temporary directory, so nothing is taken from there unasked.
	if old := filepath.Join(cmp.Or(site.Env.Get("TMPDIR"), "/tmp"), "commonly-agents", s.AgentName); survey.Exists(old) {
		notes = append(notes, fmt.Sprintf("its files in %s and its conversations do not carry over; copy what it needs to %s, and remove the old directory",
			old, site.workspace(s.Key)))
	}
	return notes
}
