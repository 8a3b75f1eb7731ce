package environment

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Machine is where a declaration's paths are read.
type Machine struct {
	Home      string // what ~ stands for
	Workspace string // the seat's own, used when none is declared
	Find      func(path string) paths.Place
}

// Paths are a declaration's paths with their links followed.
type Paths struct {
	Workspace    string
	Seed, Skills []string
	Read, Write  []string
	KeyFile      string
	Repository   string
	Warnings     []Problem // relative paths, which are left out
}

// A use is one path in a declaration.
type use struct {
	field         string // without an index
	written, real string // real is empty for a relative path
}

const (
	fieldWorkspace  = "workspace.path"
	fieldSeed       = "workspace.seed"
	fieldSkills     = "skills.claude"
	fieldRead       = "sandbox.filesystem.read-outside"
	fieldWrite      = "sandbox.filesystem.write-outside"
	fieldKeyFile    = "provider.keyFile"
	fieldRepository = "repository.path"
)

// mapPaths returns a copy in which change has been applied to every path.
func (e *Environment) mapPaths(change func(field, written string) string) *Environment {
	e = e.shallow()
	each := func(field string, list []string) []string {
		list = slices.Clone(list)
		for i := range list {
			list[i] = change(field, list[i])
		}
		return list
	}
	if e.Workspace.Path != "" {
		e.Workspace.Path = change(fieldWorkspace, e.Workspace.Path)
	}
	files := &e.Sandbox.Filesystem
	e.Workspace.Seed, e.Skills.Claude = each(fieldSeed, e.Workspace.Seed), each(fieldSkills, e.Skills.Claude)
	files.ReadOutside, files.WriteOutside = each(fieldRead, files.ReadOutside), each(fieldWrite, files.WriteOutside)
	if e.Provider != nil {
		e.Provider = new(*e.Provider)
		e.Provider.KeyFile = change(fieldKeyFile, e.Provider.KeyFile)
	}
	if e.Repository != nil {
		e.Repository = new(*e.Repository)
		e.Repository.Path = change(fieldRepository, e.Repository.Path)
	}
	return e
}

func (e *Environment) uses() []use {
	var all []use
	e.mapPaths(func(field, written string) string {
		all = append(all, use{field: field, written: written})
		return written
	})
	return all
}

// Anchor returns the environment with its relative paths joined to dir, the
// directory of its file. A record does not remember that directory.
func (e *Environment) Anchor(dir string) *Environment {
	return e.mapPaths(func(_, written string) string {
		if anchored(written) {
			return written
		}
		return path.Join(dir, written)
	})
}

// Locate follows the links in an environment and judges nothing. Its error is Problems.
func (e *Environment) Locate(machine Machine) (Paths, error) {
	paths, _, problems := e.locate(machine)
	if problems != nil {
		return Paths{}, problems
	}
	return paths, nil
}

func (e *Environment) locate(machine Machine) (p Paths, uses []use, problems Problems) {
	uses = e.uses()
	if e == nil || e.Workspace.Path == "" {
		uses = append(uses, use{field: fieldWorkspace, written: machine.Workspace})
	}
	places := make([]paths.Place, len(uses))
	lists := map[string]*[]string{fieldSeed: &p.Seed, fieldSkills: &p.Skills, fieldRead: &p.Read, fieldWrite: &p.Write}
	for i := range uses {
		u := &uses[i]
		if anchored(u.written) {
			places[i] = machine.Find(machine.abs(u.written))
			u.real = places[i].Path
		}
		relative := Problem{Field: u.field, Message: quote(u.written) + " is relative and has no directory to start from; write an absolute path"}
		switch err := places[i].Err; {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			u.real = ""
			problems = append(problems, Problem{Field: u.field, Message: fmt.Sprintf("cannot follow %s: %v", quote(u.written), err)})
		case u.real == "" && lists[u.field] == nil:
			problems = append(problems, relative)
		case u.real == "":
			p.Warnings = append(p.Warnings, relative)
		case u.field == fieldWorkspace:
			p.Workspace = u.real
		case u.field == fieldKeyFile:
			p.KeyFile = u.real
		case u.field == fieldRepository:
			p.Repository = u.real
		default:
			*lists[u.field] = append(*lists[u.field], u.real)
		}
	}
	if problems != nil {
		return p, uses, problems
	}
	writable := map[string]bool{p.Workspace: true}
	for _, root := range p.Write {
		writable[root] = true
	}
	for i, u := range uses {
		if root := escape(places[i], writable); root != "" {
			problems = append(problems, Problem{Field: u.field, Message: fmt.Sprintf(
				"%s leads to %s through a link in %s, which the seat can write; name the target itself", quote(u.written), quote(u.real), quote(root))})
		}
	}
	return p, uses, problems
}

func (machine Machine) abs(written string) string {
	return dirs.Dirs{Home: machine.Home}.Abs(written, "/")
}

// escape returns the writable root that a path enters and then leaves by a
// link, or "". The seat could have made that link to widen its next turn.
func escape(p paths.Place, writable map[string]bool) string {
	left := ""
	p.Steerable(func(dir string) bool {
		for _, root := range policy.Lineage(dir) {
			if writable[root] && !policy.Within(p.Path, root) {
				left = root
				return true
			}
		}
		return false
	})
	return left
}

// Layer returns the rules that the environment adds to a seat's policy. Its paths
// are already resolved, so a link that changes after judging grants nothing.
// The workspace, seeds and skills are left to the seat's launcher.
func (e *Environment) Layer(paths Paths, judged bool) policy.Layer {
	const source = "environment: "
	layer := policy.Layer{Origin: policy.User}
	if judged {
		layer.Origin = policy.Project
	}
	for _, at := range paths.Read {
		layer.Rules = append(layer.Rules, policy.Rule{Kind: policy.Read, Target: at, Source: source + fieldRead, NoFollow: true})
	}
	for _, at := range paths.Write {
		layer.Rules = append(layer.Rules, policy.Rule{Kind: policy.Write, Target: at, Source: source + fieldWrite, NoFollow: true})
	}
	if paths.KeyFile != "" {
		layer.Rules = append(layer.Rules, policy.Rule{Kind: policy.Hide, Target: paths.KeyFile, Source: source + fieldKeyFile, Latent: true})
	}
	e = e.shallow()
	if e.Sandbox.Network.Policy == Unrestricted {
		layer.Add(policy.Host, source+"sandbox.network.policy", "*")
	}
	layer.Add(policy.Host, source+"sandbox.network.allow-hosts", e.Sandbox.Network.AllowHosts...)
	for _, warning := range slices.Concat(e.Warnings, paths.Warnings) {
		layer.Warn(source+warning.Field, "%s", warning.Message)
	}
	return layer
}
