// Package settings turns settings files into layers of rules. It reads usher's
// own format and those of Claude Code, Codex, DeepCode, srt and fence, holds a project's
// grants back until the user trusts them, and keeps the grants that the user
// saves.
package settings

import (
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/dirs"
)

// Registry is the kind of rule that allows a package tool's own hosts.
const Registry policy.Kind = "registry"

// A Request says whose settings to load.
type Request struct {
	Dirs      dirs.Dirs
	Env       dirs.Environ
	Workspace string   // a real path, or "" when there is no project
	Named     []string // files in any dialect, which must exist
	NoImport  bool     // leave other tools' files alone, unless they are named
	// Seat is a seat's key. No project's files are then read, and the others
	// give their denies only. The grants saved for the seat are added.
	Seat string
	// OnlyNamedGrant takes grants from the named files alone.
	OnlyNamedGrant bool
	// Agent names the agent that is launched, if one is.
	Agent string

	managed string // stands in for the directory of Claude Code's managed settings
}

// Loaded is all that the settings say. The paths in its layers are absolute,
// and their links have not been followed.
type Loaded struct {
	Layers      []policy.Layer
	Files       []string      // every file that was read, to be protected
	Registries  []policy.Rule // each Target is go, npm, pip or cargo
	ReadOnly    bool
	Backend     string
	DisabledBy  string // the position of "enabled": false
	Plugins     []string
	Daemon      Daemon
	Preferences Preferences
	Checkpoints Checkpoints

	Secrets      []secret.Setting // as the user's and the named files declare them
	AskedSecrets []policy.Rule    // each Target is a secret's name
}

// Daemon is the most that a server may declare for a seat without asking.
type Daemon struct {
	Directories []string // absolute
	Hosts       []string // normalised patterns
	NoShell     bool     // a seat without public trust needs approval
}

// Load reads the user's, the project's and the named files, and the saved
// grants. It fails if any of them cannot be read in full.
func Load(req Request) (*Loaded, error) {
	files, err := readAll(req)
	if err != nil {
		return nil, err
	}
	if err := applyTrust(req, files); err != nil {
		return nil, err
	}
	applyLocks(files)
	loaded := new(Loaded)
	for _, f := range files {
		f.narrow(req.claudeDir())
		if req.Seat != "" {
			f.dropGrants()
		} else if f.isUsers() {
			if err := restoreUserPaths(req.Dirs, &f.layer); err != nil {
				return nil, err
			}
		}
		if req.OnlyNamedGrant && !slices.Contains(req.Named, f.path) {
			f.layer.Rules = slices.DeleteFunc(f.layer.Rules, isGrant)
		}
		loaded.add(f)
		loaded.addSecrets(req, f)
	}
	if req.Workspace == "" && req.Seat == "" {
		return loaded, nil
	}
	saved, err := savedLayer(req.Dirs, Scope{Workspace: req.Workspace, Seat: req.Seat})
	if err != nil {
		return nil, err
	}
	if len(saved.Rules) > 0 {
		loaded.Layers = append(loaded.Layers, saved)
	}
	return loaded, nil
}

func (l *Loaded) add(f *file) {
	layer := policy.Layer{Origin: f.layer.Origin, Notes: f.layer.Notes}
	for _, r := range f.layer.Rules {
		if r.Kind == Registry && r.Active() {
			r.Origin = layer.Origin
			l.Registries = append(l.Registries, r)
			continue
		}
		if r.Kind == policy.Secret && r.Active() {
			continue // addSecrets takes it
		}
		if r.Kind == Registry || r.Kind == policy.Secret {
			r.Kind, r.Target = policy.Setting, string(r.Kind)+" "+r.Target
		}
		layer.Rules = append(layer.Rules, r)
	}
	l.Layers, l.Files = append(l.Layers, layer), append(l.Files, f.path)
	l.ReadOnly = l.ReadOnly || f.readOnly
	if f.isUsers() {
		l.Checkpoints = f.checkpoints
		l.Backend, l.DisabledBy, l.Plugins, l.Daemon = f.backend, f.disabledBy, f.plugins, f.daemon
		l.Preferences = f.preferences
	}
}

func isGrant(r policy.Rule) bool { return r.Kind.IsGrant() || r.Kind == Registry }

// dropGrants leaves the file's restrictions, and only the notes about them.
func (f *file) dropGrants() {
	dropped := make(map[string]bool)
	for _, dir := range f.added {
		dropped[dir.Source] = true
	}
	f.layer.Rules = slices.DeleteFunc(f.layer.Rules, func(r policy.Rule) bool {
		drop := isGrant(r) || r.Kind == policy.Setting
		dropped[r.Source] = drop
		return drop
	})
	f.layer.Notes = slices.DeleteFunc(f.layer.Notes, func(n policy.Note) bool { return dropped[n.Source] })
	f.disabledBy, f.plugins = "", nil
}
