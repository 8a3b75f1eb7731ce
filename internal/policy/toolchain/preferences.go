package toolchain

import (
	"path/filepath"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
)

// preferenceFiles lie under the home, and hold data or plain settings. Scripts
// such as .bashrc, .vimrc and .tmux.conf are left out, as they often hold keys.
var preferenceFiles = []string{
	".terminfo", ".inputrc", ".editrc", ".lesskey", ".dircolors", ".nanorc", ".editorconfig",
	".jq", ".sqliterc", ".config/fd/ignore", ".config/bat/config",
}

// preferenceVariables change what a tool prints or builds, and hold no secret.
var preferenceVariables = []string{
	"CLICOLOR", "CLICOLOR_FORCE", "COLORFGBG", "GREP_COLORS", "LS_COLORS", "JQ_COLORS", "TIME_STYLE",
	"LESS", "MANPAGER", "MANWIDTH", "GIT_EDITOR", "GIT_PAGER", "DO_NOT_TRACK", "SOURCE_DATE_EPOCH",
	"AR", "CFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS", "CGO_CFLAGS", "CGO_LDFLAGS",
	"CMAKE_BUILD_PARALLEL_LEVEL", "CMAKE_BUILD_TYPE", "CMAKE_GENERATOR", "CARGO_BUILD_JOBS", "CARGO_BUILD_TARGET", "RUST_BACKTRACE",
	"GOOS", "GOARCH", "GOAMD64", "GOEXPERIMENT", "GODEBUG", "NODE_ENV",
	"PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "PYTHONHASHSEED", "PYTHONUNBUFFERED", "PYTHONUTF8", "PYTHONWARNINGS",
}

// dataVariables list files or directories that are shown as they are.
var dataVariables = []string{
	"TERMINFO", "TERMINFO_DIRS", "LOCPATH", "LOCALE_ARCHIVE", "TZDIR", "MANPATH", "INPUTRC", "RIPGREP_CONFIG_PATH",
	"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "PERL5LIB",
}

// prefixVariables list install trees of libraries, or a directory in each.
var prefixVariables = []string{"CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH"}

// preferences brings in what makes everyday tools behave as they do outside.
func (s *surveyor) preferences() {
	for _, file := range preferenceFiles {
		if path := s.Dirs.Home + "/" + file; survey.Exists(path) {
			s.show(path, "preferences")
		}
	}
	for _, name := range preferenceVariables {
		s.passPaths(name)
	}
	for _, name := range dataVariables {
		for _, path := range s.passPaths(name) {
			s.show(path, name)
		}
	}
	for _, name := range prefixVariables {
		for _, dir := range s.passPaths(name) {
			if filepath.Base(dir) == "pkgconfig" {
				s.show(dir, name)
				if dir = filepath.Dir(dir); !strings.HasPrefix(filepath.Base(dir), "lib") && filepath.Base(dir) != "share" {
					continue
				}
				dir = filepath.Dir(dir)
			}
			if prefix, ok := s.usable(dir); ok {
				s.tree(prefix + "/bin")
			}
		}
	}
}

// passPaths passes a variable on if it is set, and returns the absolute paths in it.
func (s *surveyor) passPaths(name string) (paths []string) {
	value, set := s.Env.Lookup(name)
	if set {
		s.layer.Add(policy.Env, source, name)
	}
	for _, path := range filepath.SplitList(value) {
		if filepath.IsAbs(path) && len(paths) < maxPathDirs {
			paths = append(paths, filepath.Clean(path))
		}
	}
	return paths
}
