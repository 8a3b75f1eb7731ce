package git

import (
	"path/filepath"
	"strings"

	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
)

// MainWorkspace returns the directory of the main worktree that corresponds to
// a workspace in a linked one, or "". The repository must name the worktree as
// its own, since anyone can write a .git file.
func MainWorkspace(d dirs.Dirs, workspace string) string {
	top := workspace
	for ; !survey.Exists(filepath.Join(top, ".git")); top = filepath.Dir(top) {
		if top == filepath.Dir(top) || top == d.Home {
			return ""
		}
	}
	if isDir(filepath.Join(top, ".git")) {
		return ""
	}
	s := &surveyor{view: survey.New(d, nil)}
	repo := s.open(top)
	if repo.git == repo.common || filepath.Base(repo.common) != ".git" || s.linkedTree(repo.git) != top || !sameOwner(repo.common, workspace) {
		return ""
	}
	return filepath.Dir(repo.common) + strings.TrimPrefix(workspace, top)
}
