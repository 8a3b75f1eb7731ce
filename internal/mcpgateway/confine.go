package mcpgateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
)

// A scope is the agent's sandbox, as far as its servers depend on it.
type scope struct {
	workspace string
	rules     []policy.Rule // the active ones
	writable  []string      // with the workspace, which a later launch may write
	readOnly  bool
	confined  bool
	backend   string
	seat      string
	env       dirs.Environ
	dirs      dirs.Dirs
}

func newScope(report sandbox.Report, seat string, env dirs.Environ) (s scope, err error) {
	s = scope{workspace: report.Workspace, writable: []string{report.Workspace}, readOnly: true, confined: report.Confined, backend: report.Backend, seat: seat, env: env}
	for _, r := range report.Rules {
		if !r.Active() {
			continue
		}
		if s.rules = append(s.rules, r); r.Kind == policy.Write {
			s.writable, s.readOnly = append(s.writable, r.Paths()...), false
		}
	}
	s.writable = slices.Compact(slices.Sorted(slices.Values(s.writable)))
	s.dirs, err = dirs.Find(env)
	return s, err
}

func (s scope) view() *survey.View { return survey.New(s.dirs, s.writable) }

// GrantFile returns the settings file in which the user gives one server more.
// The seat is "" for the servers of usher run.
func GrantFile(d dirs.Dirs, seat, server string) string {
	return filepath.Join(d.Config, "mcp", seat, server+".json")
}

func (s scope) grantFile(e *entry) string { return GrantFile(s.dirs, s.seat, e.Name) }

func (s scope) grantHint(e *entry) string {
	hint := "if it needs a path or a host, grant that in " + s.dirs.Short(s.grantFile(e))
	if e.holdsSecret() {
		hint = "it holds a secret, so it sees nothing that the agent can write; " + hint
	}
	return hint
}

// A plan is the sandbox that a stdio server is to have.
type plan struct {
	options sandbox.Options
	needs   []policy.Rule // what the entry itself names
	roots   []string      // the directories that it shares with the agent
}

// plan gives a server what the agent has and what its entry names. One that
// holds a secret gets none of the agent's paths: through them the agent could
// plant code for it to run, or have it write the secret there.
func (s scope) plan(e *entry) plan {
	secret := e.holdsSecret()
	p := plan{needs: s.needs(e), options: sandbox.Options{
		FrontEnd: "mcp-server", Bare: true, Unconfined: !s.confined, Environ: s.environ(e),
		NoImport: true, // the agent's rules hold what was imported
		// A home that another command has used may hold anything.
		HomeKey: "mcp-" + dirs.Key(fmt.Sprintf("%s\x00%s\x00%t/%s", cmp.Or(s.seat, s.workspace), e.summary(), secret, e.Name)),
		Command: []string{s.program(e)},
	}}
	if s.confined {
		p.options.Backend = s.backend
	}
	if registry := e.registry(); registry != "" {
		p.options.Registries = []string{registry}
	}
	if survey.Exists(s.grantFile(e)) {
		p.options.Settings = []string{s.grantFile(e)}
	}
	layers := []policy.Layer{
		policy.Project: {Origin: policy.Project, Rules: slices.Clone(p.needs)},
		policy.Builtin: {Origin: policy.Builtin},
		policy.User:    {Origin: policy.User},
	}
	for _, r := range s.rules {
		if inherits(r, secret) {
			r.Status, r.Matches, r.Required = "", nil, false
			layers[r.Origin].Rules = append(layers[r.Origin].Rules, r)
		}
	}
	if secret && s.confined {
		for _, root := range s.writable { // in case a system directory or an install tree holds it
			layers[policy.Builtin].Rules = append(layers[policy.Builtin].Rules, policy.Rule{Kind: policy.Hide, Target: root, Source: "the agent can write it", Latent: true})
		}
	} else {
		p.options.Workspace, p.options.ReadOnly, p.roots = s.workspace, s.readOnly && s.confined, s.writable
	}
	p.options.Layers = layers
	return p
}

// inherits reports whether one of the agent's rules holds for a server too.
func inherits(r policy.Rule, secret bool) bool {
	switch {
	case r.Kind == policy.Hide || r.Kind == policy.Protect:
		return true
	case r.Origin == policy.Builtin || r.Kind == policy.Credential:
		return false // what the agent's own program needs
	case r.Kind == policy.Port:
		direction, _ := r.Port()
		return direction == policy.Forward
	default:
		return !secret || !r.Kind.IsPath()
	}
}

func (s scope) dir(e *entry) string { return s.dirs.Abs(e.Cwd, s.workspace) }

func (s scope) program(e *entry) string {
	if strings.Contains(e.Command[0], "/") {
		return s.dirs.Abs(e.Command[0], s.dir(e))
	}
	return e.Command[0]
}

// environ returns the variables outside, as the server's sandbox is to see
// them. For one with a secret, no toolchain is taken from the agent's paths.
func (s scope) environ(e *entry) dirs.Environ {
	path, view := cmp.Or(e.Env["PATH"], s.env.Get("PATH")), s.view()
	if !e.holdsSecret() || !s.confined {
		return append(slices.Clone(s.env), "PATH="+path)
	}
	steered := func(path string) bool {
		_, trusted := view.Follow(path)
		return filepath.IsAbs(path) && !trusted
	}
	env := slices.DeleteFunc(slices.Clone(s.env), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return name != "HOME" && name != "USHER_HOME" && !strings.HasPrefix(name, "XDG_") && steered(value)
	})
	return append(env, "PATH="+strings.Join(slices.DeleteFunc(filepath.SplitList(path), steered), string(filepath.ListSeparator)))
}

func (p plan) summary(s scope) string {
	text := "in a sandbox of its own, with the agent's paths"
	if p.options.Workspace == "" {
		text = "in a sandbox of its own, with none of the agent's paths as it holds a secret"
	}
	var more []string
	for _, r := range p.needs {
		more = append(more, string(r.Kind)+" "+s.dirs.Short(r.Target))
	}
	for _, registry := range p.options.Registries {
		more = append(more, "registry "+registry)
	}
	for _, file := range p.options.Settings {
		more = append(more, "the grants in "+s.dirs.Short(file))
	}
	if more != nil {
		text += ", plus " + strings.Join(slices.Compact(more), ", ")
	}
	return text
}

// confine opens a server's sandbox, and returns the command to start in it.
func (s scope) confine(ctx context.Context, e *entry, p plan, stderr io.Writer) (*sandbox.Sandbox, sandbox.Command, error) {
	command := sandbox.Command{Argv: slices.Concat(p.options.Command, e.Argv()[1:])}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		if name != "PATH" { // environ has it
			command.Env = append(command.Env, name+"="+e.Env[name])
		}
	}
	sb, err := sandbox.Open(ctx, p.options)
	if err != nil && p.options.Registries != nil { // its package may be there already
		fmt.Fprintln(stderr, "usher: trying with no package registry, after:", err)
		p.options.Registries = nil
		sb, err = sandbox.Open(ctx, p.options)
	}
	if err != nil {
		return nil, command, err
	}
	for _, note := range sb.Policy().Notes() {
		if note.Level == policy.Warning {
			fmt.Fprintf(stderr, "usher: %s: %s\n", note.Source, note.Message)
		}
	}
	if p.options.Workspace == "" {
		if err := s.checkApart(sb.Policy()); err != nil {
			return nil, command, errors.Join(err, sb.Close())
		}
	}
	dir := s.view().Real(s.dir(e))
	if access, _ := sb.Policy().Access(dir); access.Real() || !s.confined || dir != s.workspace {
		command.Dir = dir // else it starts in its own home
	}
	return sb, command, nil
}

// checkProgram refuses a server with a secret that needs a file which the
// agent can write, as its sandbox would not show that file.
func (s scope) checkProgram(e *entry) error {
	if e.Remote() || !e.holdsSecret() || !s.confined || survey.Exists(s.grantFile(e)) {
		return nil
	}
	view := s.view()
	for i, word := range e.Argv() {
		if i == 0 && !strings.Contains(word, "/") {
			continue
		}
		path := s.dirs.Abs(word, s.dir(e))
		_, apart := view.Follow(path)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !apart {
			return fmt.Errorf("it holds a secret, and needs %s, which the agent can write; move that out of the agent's reach, or grant it in %s",
				s.dirs.Short(path), s.dirs.Short(s.grantFile(e)))
		}
	}
	return nil
}

// checkApart makes sure that the agent can write nothing that a server with a
// secret sees, such as its program, unless the user has granted that path.
func (s scope) checkApart(p *policy.Policy) error {
	view, granted := s.view(), survey.Trees{}
	rules := p.Active(policy.Read, policy.Write)
	for _, r := range rules {
		for _, path := range r.Paths() {
			granted[path] = granted[path] || r.Origin == policy.User
		}
	}
	for _, r := range rules {
		path := cmp.Or(r.Via, r.Target)
		if _, trusted := view.Follow(path); !trusted && !granted.Holds(r.Target) && !granted.Holds(path) && !view.Own(r.Target) {
			return fmt.Errorf("it needs %s, which the agent can write", path)
		}
	}
	return nil
}
