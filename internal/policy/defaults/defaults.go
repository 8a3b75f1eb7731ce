// Package defaults holds the built-in rules: with no settings, ordinary work
// succeeds and the usual secrets are out of reach.
package defaults

import (
	"runtime"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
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

func systemDirs(goos string) []string {
	if goos == "darwin" {
		return []string{
			"/usr", "/bin", "/sbin", "/opt", "/etc", "/var/db", "/var/select", "/Applications/Xcode.app", "/nix/store",
			// Not all of these two: the users' volume is under /System, and keychains are under /Library.
			"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes",
			"/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Perl", "/Library/Python", "/Library/Ruby",
			"/Library/Preferences", // Xcode's git and cc look here for the accepted licence
		}
	}
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt",
		"/nix/store", "/run/current-system", "/gnu/store", "/sys/devices/system/cpu",
	}
}
