// Package defaults holds the built-in rules: with no settings, ordinary work
// succeeds and the usual secrets are out of reach.
package defaults

import (
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
	"runtime"
)

// A Request describes the sandbox that the rules are for.
type Request struct {
	Dirs  dirs.Dirs
	Env   dirs.Environ
	Roots []string // the real writable roots
	Own   []string // files that decide a later launch: settings, and usher itself
	// Real follows a path's links, as those of the roots have been.
	Real func(path string) string
}

// Layer returns the built-in rules.
func Layer(req Request) policy.Layer {
	layer := policy.Layer{Origin: policy.Builtin, Rules: make([]policy.Rule, 0, 128+len(req.Roots)*len(runOutside))}
	layer.Add(policy.Read, "built-in: system", systemDirs(runtime.GOOS)...)
	layer.Add(policy.Env, "built-in: variables", variables...)
	hideSecrets(&layer, req.Dirs)
	protect(&layer, req)
	return layer
}

var variables = []string{
	"PATH", "USER", "LOGNAME", "SHELL", "EDITOR", "VISUAL", "PAGER", "CI",
	"LANG", "LANGUAGE", "LC_*", "TZ",
	"TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR",
}
