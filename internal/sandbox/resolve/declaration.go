// Package resolve turns a sandbox's options and settings into its policy, makes
// edits in that, and explains it. It starts no jail.
package resolve

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/gate"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/git"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/policy/toolchain"
)

// A Declaration is everything that was asked for, read once at launch.
type Declaration struct {
	Location
	layers      []policy.Layer
	files       []string // the settings files behind them
	Plugins     []string
	Agent       *agent.Profile // nil if none is recognised
	agents      *agent.Catalog // nil if only the settings were read
	Secrets     []secret.Secret
	git         *gitAccess // nil unless a remote is allowed
	Backend     string
	readOnly    bool
	Preferences settings.Preferences
	Checkpoints settings.Checkpoints
	// Gate is settled by the first resolution, as a jail's filter cannot change.
	Gate    paths.Gate
	settled bool
	// grantedFiles is shared by every resolution; see paths.Locator.
	grantedFiles *sync.Map
	// UnconfinedBy says what turned confinement off, if anything did.
	UnconfinedBy string
	// trusted holds the source of each grant that rests on trust in the project.
	trusted []string
	// FixedAtLaunch names what the last change of trust could not change.
	FixedAtLaunch []string
}

// Declare reads the flags and the settings. Package tools get their settings
// in privateHome, unless it is "".
func Declare(ctx context.Context, s Location, privateHome string) (*Declaration, error) {
	opts := s.Options
	flags, err := s.flagLayer()
	if err != nil {
		return nil, err
	}
	if privateHome != "" {
		flags.Notes = s.inheritWorktree(privateHome)
	}
	loaded, err := s.LoadSettings()
	if err != nil {
		return nil, err
	}
	d := &Declaration{Location: s, files: loaded.Files, trusted: projectSources(loaded), Backend: loaded.Backend, readOnly: opts.ReadOnly || loaded.ReadOnly}
	d.grantedFiles = new(sync.Map)
	d.Preferences, d.Checkpoints = loaded.Preferences, loaded.Checkpoints
	if opts.Backend != "" {
		d.Backend = opts.Backend
	}
	if opts.Seat == "" && !opts.Bare {
		d.UnconfinedBy, d.Plugins = loaded.DisabledBy, loaded.Plugins
	}
	if opts.Unconfined {
		d.UnconfinedBy = "--unconfined"
	}
	if d.UnconfinedBy == "" {
		if err := s.CheckWorkspace(); err != nil {
			return nil, err
		}
	}
	d.Gate.On = d.Confined() && gate.Available() == nil
	for _, dir := range opts.Plugins {
		d.Plugins = append(d.Plugins, s.Dirs.Abs(dir, s.Cwd))
	}
	for _, dir := range d.Plugins {
		flags.Rules = append(flags.Rules, policy.Rule{Kind: policy.Read, Target: dir, Source: "plugin", Additive: true, Required: true})
	}
	d.layers = slices.Concat([]policy.Layer{s.workspaceLayer()}, loaded.Layers, opts.Layers, []policy.Layer{flags})
	if registries := append(loaded.Registries, opts.registryRules()...); len(registries) > 0 {
		request := toolchain.Request{Dirs: s.Dirs, Env: s.Env, Roots: paths.New().Roots(d.layers...), Home: privateHome}
		layer, err := toolchain.Registries(ctx, request, registries)
		if err != nil {
			return nil, err
		}
		d.layers = slices.Insert(d.layers, 1, layer)
	}
	if err := d.declareSecrets(loaded); err != nil {
		return nil, err
	}
	if err := d.declareRemotes(); err != nil {
		return nil, err
	}
	d.declareKeyring(privateHome)
	return d, d.surveyAgent()
}

// DeclareSettings reads only the settings files, and so runs and scans nothing.
// If one is broken, the error comes with a declaration that has no rules.
func DeclareSettings(s Location) (*Declaration, error) {
	d := &Declaration{Location: s}
	loaded, err := s.LoadSettings()
	if err == nil {
		d.layers = append([]policy.Layer{s.workspaceLayer()}, loaded.Layers...)
	}
	return d, err
}

// Confined is false when the user has turned confinement off.
func (d *Declaration) Confined() bool { return d.UnconfinedBy == "" }

// PrepareHome gives git and other tools the user's settings in the private home.
func (d *Declaration) PrepareHome(privateHome string) {
	if err := toolchain.PrepareHome(toolchain.Request{Dirs: d.Dirs, Env: d.Env, Home: privateHome}); err != nil {
		d.layers[0].Warn("toolchain", "%v", err)
	}
	if err := git.WriteConfig(d.gitRequest(nil), privateHome); err != nil {
		d.layers[0].Warn("git", "your git settings are not available inside: %v", err)
	}
}

// SettingsRequest says which settings files are read.
func (s *Location) SettingsRequest() settings.Request {
	req := settings.Request{Dirs: s.Dirs, Env: s.Env, Workspace: s.Workspace, NoImport: s.Options.NoImport, Seat: s.Options.Seat, Agent: s.agentName()}
	for _, file := range s.Options.Settings {
		req.Named = append(req.Named, s.Dirs.Abs(file, s.Cwd))
	}
	if s.Options.Bare {
		req.Workspace, req.Seat, req.OnlyNamedGrant = "", "", true
	}
	return req
}

// LoadSettings reads the settings files as they are now.
func (s *Location) LoadSettings() (*settings.Loaded, error) {
	return settings.Load(s.SettingsRequest())
}

func (d *Declaration) gitRequest(roots []string) git.Request {
	req := git.Request{
		Dirs: d.Dirs, Env: d.Env, Workspace: d.Workspace, Roots: roots,
		Connect: []string{SelfInside(), egress.Connect.Arg()}, SSHAgent: d.sshAgent(), ByName: d.Gate.On,
	}
	if d.Options.Seat != "" || d.Options.Bare {
		req.Workspace = "" // no repository around it was approved
	}
	return req
}

// sshAgent reports whether the socket of the user's SSH agent is granted.
func (d *Declaration) sshAgent() bool {
	socket := d.Env.Get("SSH_AUTH_SOCK")
	return socket != "" && d.declares(policy.Socket, func(target string) bool {
		files := paths.New()
		return files.Find(target).Path == files.Find(socket).Path
	})
}

func (d *Declaration) declares(kind policy.Kind, match func(target string) bool) bool {
	return slices.ContainsFunc(d.layers, func(layer policy.Layer) bool {
		return slices.ContainsFunc(layer.Rules, func(r policy.Rule) bool {
			return r.Kind == kind && r.Active() && (match == nil || match(r.Target))
		})
	})
}

// SelfInside returns the path of usher's program as a confined command sees it.
func SelfInside() string {
	if runtime.GOOS == "linux" {
		return jail.SelfPath
	}
	self, _ := backend.OwnProgram() // the backend reports a failure
	return self
}
