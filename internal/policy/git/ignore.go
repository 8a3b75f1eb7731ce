package git

import (
	"path/filepath"

	"github.com/usher/usher/internal/policy/survey"
)

// GlobalIgnore returns the patterns that the user has git ignore in every repository.
func GlobalIgnore(req Request) []byte {
	path := newSurveyor(req).sharedFile("core.excludesfile")
	if !filepath.IsAbs(path) {
		return nil
	}
	patterns, _ := survey.Head(path, 256<<10) // git passes over one that it cannot read, too
	return patterns
}
