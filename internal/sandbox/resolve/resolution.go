package resolve

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/defaults"
	"github.com/usher/usher/internal/policy/git"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/toolchain"
)

// A Resolution is a declaration set against the machine's files at one moment.
type Resolution struct {
	*policy.Policy
	*Declaration
	Files   *paths.Locator // as they were; not safe for concurrent use
	all     []policy.Layer // with the built-in ones, as written
	located []policy.Layer // the same, tied to files
	roots   []string
	Git     git.Findings
}

// Preview resolves the policy that a launch would enforce.
func Preview(opts Options) (*Resolution, error) {
	l, err := Locate(opts)
	if err != nil {
		return nil, err
	}
	d, err := Declare(context.Background(), l, "")
	if err != nil {
		return nil, err
	}
	return d.Resolve()
}

// Resolve adds the built-in rules, which depend on what is writable.
func (d *Declaration) Resolve() (*Resolution, error) { return d.resolve(paths.New()) }

func (d *Declaration) resolve(files *paths.Locator) (*Resolution, error) {
	roots := files.Roots(d.layers...)
	found := git.Survey(d.gitRequest(roots))
	own := slices.Clone(d.files)
	if self, err := os.Executable(); err == nil {
		own = append(own, self)
	}
	base := defaults.Layer(defaults.Request{
		Dirs: d.Dirs, Env: d.Env, Roots: roots, Own: own, Real: func(at string) string { return files.Find(at).Path },
	})
	if d.agents != nil {
		d.agents.Protect(&base, roots)
	}
	roots = append(roots, files.Roots(found.Layer)...)
	tools := toolchain.Survey(toolchain.Request{
		Dirs: d.Dirs, Env: d.Env, Workspace: d.StartDir(), Programs: d.agentPrograms(), Roots: roots,
	})
	if d.declares(policy.Device, nil) {
		base.Add(policy.Read, "built-in: drivers find devices there", "/sys")
	}
	if d.sshAgent() {
		base.Add(policy.Env, "--socket", "SSH_AUTH_SOCK")
	}
	layers := append([]policy.Layer{base, tools, found.Layer}, d.layers...)
	if !d.settled && d.Gate.On {
		d.Gate, d.settled = files.GateFor(layers), true
	}
	r, err := d.locate(files, layers, roots, found)
	if err != nil || d.Workspace == "" || d.UnconfinedBy != "" {
		return r, err
	}
	if verdict := r.CanRead(d.Workspace); !verdict.Allowed {
		return nil, fmt.Errorf("the workspace %s cannot be used: %s; %s", d.Workspace, verdict.Reason, verdict.Hint)
	}
	return r, nil
}

func (d *Declaration) locate(files *paths.Locator, layers []policy.Layer, roots []string, found git.Findings) (*Resolution, error) {
	files.OnceWritten, files.Gate, files.GrantedFiles = d.onceWritten, d.Gate, d.grantedFiles
	located, err := files.Layers(files.Confine(layers), roots)
	if err != nil {
		return nil, err
	}
	p, err := policy.Resolve(policy.Frame{Workspace: d.StartDir(), Home: d.Home, ReadOnly: d.readOnly, GrantFlags: d.grantFlags()}, located...)
	if err != nil {
		return nil, err
	}
	return &Resolution{Policy: p, Declaration: d, Files: files, all: layers, located: located, roots: roots, Git: found}, nil
}

// Rescan resolves the same rules, and any new denies, against the files as they are now.
func (r *Resolution) Rescan(denies ...policy.Layer) (*Resolution, error) {
	d := r.Declaration
	if len(denies) > 0 {
		next := *d
		next.layers = slices.Concat(d.layers, denies)
		d = &next
	}
	files := paths.New()
	files.Earlier = r.Files
	layers, found := slices.Concat(relaxed(r.all), denies), r.Git
	if d.Gate.On {
		found = found.Renew(d.gitRequest(r.roots))
		layers[slices.IndexFunc(layers, git.IsLayer)] = found.Layer
	}
	return d.locate(files, layers, r.roots, found)
}

// Relax makes no path required. Once the sandbox runs, a directory that goes
// away must not block other changes.
func (d *Declaration) Relax() { d.layers = relaxed(d.layers) }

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
