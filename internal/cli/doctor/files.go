package doctor

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sandbox"
)

func (e *examination) settings() {
	workspace, _ := syscall.Getwd()
	if home, _ := filepath.EvalSymlinks(e.dirs.Home); workspace == home || workspace == "/" {
		workspace = "" // no launch starts here, so only the user's files count
	}
	loaded, err := settings.Load(settings.Request{Dirs: e.dirs, Env: e.env, Workspace: workspace})
	if err != nil {
		e.add("files", Failed, err.Error(), "correct that file; nothing starts until it can be read")
		return
	}
	if len(loaded.Files) == 0 {
		e.add("files", OK, "none, so the defaults apply", "")
	}
	for _, file := range loaded.Files {
		e.add("file", OK, e.dirs.Short(file), "")
	}
	if loaded.DisabledBy != "" {
		e.Backend = ""
		e.add("confinement", Failed, "it is turned off by "+loaded.DisabledBy, `remove "enabled": false there`)
	} else if e.Backend != "" {
		e.policy(workspace)
	}
}

func (e *examination) policy(workspace string) {
	report, err := sandbox.Explain(sandbox.Options{Workspace: workspace, Bare: workspace == "", Environ: e.env})
	if e.Backend = report.Backend; err != nil {
		e.add("policy", Failed, err.Error(), "")
		return
	}
	e.add("policy", OK, "the "+report.Backend+" backend can enforce it", "")
	for _, note := range report.Notes {
		if note.Level != policy.Info {
			detail, fix := splitFix(note.Message)
			e.add("note", Warning, note.Source+": "+detail, fix)
		}
	}
}

// The permission bits that others must not have.
const (
	changeable fs.FileMode = 0o022
	reachable  fs.FileMode = 0o077
)

func (e *examination) state() {
	before := len(e.Findings)
	e.directory(e.dirs.State, reachable)
	if e.dirs.Config != e.dirs.State {
		e.directory(e.dirs.Config, changeable)
	}
	e.private(filepath.Join(e.dirs.Config, "settings.json"), changeable)
	e.private(filepath.Join(e.dirs.Config, "daemon.env"), reachable)
	secrets := []string{"config.json", "daemon/machine.json"}
	tokens, _ := fs.Glob(os.DirFS(e.dirs.State), "tokens/*.json")
	for _, name := range append(secrets, tokens...) {
		e.private(filepath.Join(e.dirs.State, name), reachable)
	}
	if len(e.Findings) == before {
		e.add("permissions", OK, e.dirs.Short(e.dirs.State)+" is yours alone, and only you can change your settings", "")
	}
}

// directory checks one that every launch creates if it is missing.
func (e *examination) directory(dir string, forbidden fs.FileMode) {
	for _, at := range slices.Backward(policy.Lineage(dir)) {
		info, err := os.Stat(at)
		if err != nil {
			continue
		}
		// A launch only reads an existing config directory, which may be managed elsewhere.
		needsWriting := at != dir || dir == e.dirs.State
		if !info.IsDir() || needsWriting && unix.Access(at, unix.W_OK|unix.X_OK) != nil {
			e.add("permissions", Failed, "you cannot write in "+at, "make it a directory of yours, or set USHER_HOME to one that is")
			return
		}
		break
	}
	e.private(dir, forbidden)
}

func (e *examination) private(path string, forbidden fs.FileMode) {
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	word := policy.Quote(path)
	switch owner := int(info.Sys().(*syscall.Stat_t).Uid); {
	case owner != os.Geteuid() && (owner != 0 || forbidden == reachable):
		e.add("permissions", Warning, path+" belongs to another user", fmt.Sprintf("run: sudo chown %d %s", os.Geteuid(), word))
	case info.Mode()&forbidden&changeable != 0:
		e.add("permissions", Warning, "other users can change "+path, fmt.Sprintf("run: chmod %o %s", info.Mode().Perm()&^forbidden, word))
	case info.Mode()&forbidden != 0:
		e.add("permissions", Warning, "other users can read "+path, fmt.Sprintf("run: chmod %o %s", info.Mode().Perm()&^forbidden, word))
	}
}
