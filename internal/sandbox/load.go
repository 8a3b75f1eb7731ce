package sandbox

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/defaults"
	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/gitdir"
	"github.com/usher/usher/internal/locate"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/settings"
	"github.com/usher/usher/internal/toolchain"
)

// A declaration is everything that was asked for, read once at launch.
type declaration struct {
	site
	layers   []policy.Layer
	files    []string // the settings files behind them
	plugins  []string
	agent    *agent.Profile // nil if none is recognised
	backend  string
	readOnly bool
	// unconfinedBy says what turned confinement off, if anything did.
	unconfinedBy string
	// trusted holds the source of each grant that rests on trust in the project.
	trusted []string
	// fixedAtLaunch names what the last change of trust could not change.
	fixedAtLaunch []string
}

// declare reads the flags and the settings. Package tools get their settings
// in privateHome, unless it is "".
func declare(ctx context.Context, s site, privateHome string) (*declaration, error) {
	opts := s.opts
	flags, err := s.flagLayer()
	if err != nil {
		return nil, err
	}
	loaded, err := s.loadSettings()
	if err != nil {
		return nil, err
	}
	d := &declaration{site: s, files: loaded.Files, trusted: projectSources(loaded), backend: loaded.Backend, readOnly: opts.ReadOnly || loaded.ReadOnly}
	if opts.Backend != "" {
		d.backend = opts.Backend
	}
	if opts.Seat == "" && !opts.Bare {
		d.unconfinedBy, d.plugins = loaded.DisabledBy, loaded.Plugins
	}
	if opts.Unconfined {
		d.unconfinedBy = "--unconfined"
	}
	if d.unconfinedBy == "" {
		if err := s.checkWorkspace(); err != nil {
			return nil, err
		}
	}
	for _, dir := range opts.Plugins {
		d.plugins = append(d.plugins, s.dirs.Abs(dir, s.cwd))
	}
	for _, dir := range d.plugins {
		flags.Rules = append(flags.Rules, policy.Rule{Kind: policy.Read, Target: dir, Source: "plugin", Additive: true, Required: true})
	}
	d.layers = slices.Concat([]policy.Layer{s.workspaceLayer()}, loaded.Layers, opts.Layers, []policy.Layer{flags})
	if registries := append(loaded.Registries, opts.registryRules()...); len(registries) > 0 {
		request := toolchain.Request{Dirs: s.dirs, Env: s.env, Roots: locate.New().Roots(d.layers...), Home: privateHome}
		layer, err := toolchain.Registries(ctx, request, registries)
		if err != nil {
			return nil, err
		}
		d.layers = slices.Insert(d.layers, 1, layer)
	}
	return d, d.surveyAgent()
}

func (s *site) settingsRequest() settings.Request {
	req := settings.Request{Dirs: s.dirs, Env: s.env, Workspace: s.workspace, NoImport: s.opts.NoImport, Seat: s.opts.Seat}
	for _, file := range s.opts.Settings {
		req.Named = append(req.Named, s.dirs.Abs(file, s.cwd))
	}
	if s.opts.Bare {
		req.Workspace, req.Seat, req.OnlyNamedGrant = "", "", true
	}
	return req
}

func (s *site) loadSettings() (*settings.Loaded, error) { return settings.Load(s.settingsRequest()) }

// A resolution is a declaration set against the machine's files at one moment.
type resolution struct {
	*policy.Policy
	files   *locate.Locator
	layers  []policy.Layer // with the built-in ones, as written
	located []policy.Layer // the same, tied to files
	roots   []string
}

// resolve adds the built-in rules, which depend on what is writable.
func (d *declaration) resolve(files *locate.Locator) (*resolution, error) {
	roots := files.Roots(d.layers...)
	git := gitdir.Survey(d.gitRequest(roots))
	own := slices.Clone(d.files)
	if self, err := os.Executable(); err == nil {
		own = append(own, self)
	}
	base := defaults.Layer(defaults.Request{
		Dirs: d.dirs, Env: d.env, Roots: roots, Own: own, Real: func(at string) string { return files.Find(at).Path },
	})
	roots = append(roots, files.Roots(git)...)
	tools := toolchain.Survey(toolchain.Request{
		Dirs: d.dirs, Env: d.env, Workspace: d.startDir(), Programs: d.opts.Command[:min(1, len(d.opts.Command))], Roots: roots,
	})
	if d.declares(policy.Device, nil) {
		base.Add(policy.Read, "built-in: drivers find devices there", "/sys")
	}
	if d.sshAgent() {
		base.Add(policy.Env, "--socket", "SSH_AUTH_SOCK")
	}
	r, err := d.locate(files, append([]policy.Layer{base, tools, git}, d.layers...), roots)
	if err != nil || d.workspace == "" || d.unconfinedBy != "" {
		return r, err
	}
	if verdict := r.CanRead(d.workspace); !verdict.Allowed {
		return nil, fmt.Errorf("the workspace %s cannot be used: %s; %s", d.workspace, verdict.Reason, verdict.Hint)
	}
	return r, nil
}

func (d *declaration) locate(files *locate.Locator, layers []policy.Layer, roots []string) (*resolution, error) {
	files.OnceWritten = d.onceWritten
	located, err := files.Layers(layers, roots)
	if err != nil {
		return nil, err
	}
	p, err := policy.Resolve(policy.Frame{Workspace: d.startDir(), Home: d.home, ReadOnly: d.readOnly, GrantFlags: d.grantFlags()}, located...)
	if err != nil {
		return nil, err
	}
	return &resolution{Policy: p, files: files, layers: layers, located: located, roots: roots}, nil
}

func (d *declaration) gitRequest(roots []string) gitdir.Request {
	req := gitdir.Request{
		Dirs: d.dirs, Env: d.env, Workspace: d.workspace, Roots: roots,
		Connect: []string{selfInside(), egress.Connect.Arg()}, SSHAgent: d.sshAgent(),
	}
	if d.opts.Seat != "" || d.opts.Bare {
		req.Workspace = "" // no repository around it was approved
	}
	return req
}

// sshAgent reports whether the socket of the user's SSH agent is granted.
func (d *declaration) sshAgent() bool {
	socket := d.env.Get("SSH_AUTH_SOCK")
	return socket != "" && d.declares(policy.Socket, func(target string) bool {
		files := locate.New()
		return files.Find(target).Path == files.Find(socket).Path
	})
}

func (d *declaration) declares(kind policy.Kind, match func(target string) bool) bool {
	return slices.ContainsFunc(d.layers, func(layer policy.Layer) bool {
		return slices.ContainsFunc(layer.Rules, func(r policy.Rule) bool {
			return r.Kind == kind && r.Active() && (match == nil || match(r.Target))
		})
	})
}

// relaxed returns copies of layers in which no path is required. Once the
// sandbox runs, a directory that goes away must not block other changes.
func relaxed(layers []policy.Layer) []policy.Layer {
	layers = slices.Clone(layers)
	for i := range layers {
		layers[i].Rules = slices.Clone(layers[i].Rules)
		for j := range layers[i].Rules {
			layers[i].Rules[j].Required = false
		}
	}
	return layers
}
