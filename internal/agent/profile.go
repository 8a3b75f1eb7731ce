package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// maxEntries is the most that is read of a directory of skills or of state.
const maxEntries = 2000

// A Request says where an agent will run, and for whom.
type Request struct {
	Dirs      dirs.Dirs
	Env       dirs.Environ // the variables outside
	Workspace string
	// Seat takes only the user's credentials and choice of model, and none of
	// their instructions, skills or other settings.
	Seat     bool
	Provider *Provider
	Command  []string // the sandbox's main program, if it has one
	// Unconfined is set for a seat that has no jail. It then has no proxy either,
	// so its models are reached by routes.
	Unconfined bool
	// Roots are the real paths that the sandbox can write, and OnceWritten
	// reports whether a directory was one of any sandbox.
	Roots       []string
	OnceWritten func(dir string) bool

	root string // tests put it before /etc
}

func (r Request) systemPath(path string) string { return r.root + path }

// A Profile is what a sandbox needs to run an agent as the user has it set up.
type Profile struct {
	Adapter *Adapter
	Layer   policy.Layer
	// Secrets are the agent's credentials that the proxy swaps inside TLS.
	Secrets []secret.Secret
	// Programs are those that its hooks run, whose install trees it needs.
	Programs []string

	request Request
	cli     cli
	links   map[string]string // from a name in the state directory to the user's own file
	history []string          // directories that the workspace's instances share
	// instructions are the files of the state directory that can take the briefing.
	instructions []string
	shim         string // a script that takes the CLI's place on PATH

	dir, dirVariable string // the agent's directory outside, and what moves it

	references map[string]reference // by path
	granted    survey.Trees
	scanned    map[referrer]bool
	files      *paths.Locator
	view       *survey.View
	// These save looking twice.
	written     map[string]bool
	listed      map[string][]fs.DirEntry
	secretPaths survey.Trees
	recordPaths []string

	variables    map[string]*credential // by the name that holds the stand-in
	described    []*credential          // those that have a rule in Layer
	logins       []*login
	routes       []*Route
	requirements []func(Sandbox) error // checked once the policy is known
}

// Survey reads the user's own setup of the agent. It changes nothing.
func (a *Adapter) Survey(r Request) (*Profile, error) {
	if err := a.CheckProvider(r.Provider); err != nil {
		return nil, err
	}
	p := &Profile{
		Adapter: a, Layer: policy.Layer{Origin: policy.Builtin}, request: r,
		links: make(map[string]string), variables: make(map[string]*credential),
		references: make(map[string]reference), granted: survey.Trees{}, scanned: make(map[referrer]bool),
		files: paths.New(), view: survey.New(r.Dirs, r.Roots), written: make(map[string]bool), listed: make(map[string][]fs.DirEntry),
	}
	var err error
	if p.cli, err = a.survey(p); err != nil {
		return nil, fmt.Errorf("reading your setup of %s: %w", a.Name, err)
	}
	return p, nil
}

// StandsInFor reports whether a variable holds a stand-in inside.
func (p *Profile) StandsInFor(name string) bool { return p.variables[name] != nil }

func (p *Profile) source() string { return "agent " + p.Adapter.Name }

func (p *Profile) warn(format string, args ...any) { p.Layer.Warn(p.source(), format, args...) }

func (p *Profile) warnOnce(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if !slices.ContainsFunc(p.Layer.Notes, func(n policy.Note) bool { return n.Message == message }) {
		p.warn("%s", message)
	}
}

func (p *Profile) inform(message string) {
	p.Layer.Notes = append(p.Layer.Notes, policy.Note{Level: policy.Info, Source: p.source(), Message: message})
}

// requirePassed refuses the launch with the message, unless the user has let
// one of these variables into the sandbox. Left without its credentials, an
// agent could turn to another provider.
func (p *Profile) requirePassed(variables []string, message string) {
	p.inform(message)
	p.requirements = append(p.requirements, func(s Sandbox) error {
		if slices.ContainsFunc(variables, func(name string) bool { return s.Env.Get(name) != "" }) {
			return nil
		}
		return errors.New(message)
	})
}

// requireReadable grants those of an administrator's files that exist, and
// refuses the launch if a rule hides one, since the agent would go on without it.
func (p *Profile) requireReadable(paths ...string) {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil || p.request.Unconfined {
			continue
		}
		p.Layer.Add(policy.Read, p.source(), path)
		p.requirements = append(p.requirements, func(s Sandbox) error {
			if verdict := s.CanRead(path); !verdict.Allowed {
				return fmt.Errorf("%s must obey %s, which it could not read: %s; %s", p.Adapter.Name, path, verdict.Reason, verdict.Hint)
			}
			return nil
		})
	}
}

func (p *Profile) short(path string) string { return p.request.Dirs.Short(path) }

// configDir returns the agent's directory outside. It decides where keys are
// sent, so it is protected in case it lies in a writable root.
func (p *Profile) configDir() string {
	p.dir, p.dirVariable = p.Adapter.dirOutside(p.request), p.Adapter.dirVariable
	p.Layer.Add(policy.Protect, p.source(), p.dir)
	return p.dir
}

func (a *Adapter) dirOutside(r Request) string {
	if moved := r.Env.Get(a.dirVariable); moved != "" {
		return r.Dirs.Abs(moved, r.Workspace)
	}
	return filepath.Join(r.Dirs.Home, a.usualDir)
}

// intercept gives the CLI these arguments also when a wrapper or a shell starts
// it by name. They outrank a project's settings, which no variable does.
func (p *Profile) intercept(args ...string) {
	program := p.Adapter.program(p.request.Env)
	if program == "" || p.request.Seat || p.Adapter.isProgram(p.request.Command) {
		return
	}
	p.shim = "#!/bin/sh\nexec"
	for _, word := range append([]string{program}, args...) {
		p.shim += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	p.shim += " \"$@\"\n"
}

// hide keeps a file that may hold secrets out of any wider grant.
func (p *Profile) hide(path string) {
	hidden := slices.ContainsFunc(p.Layer.Rules, func(r policy.Rule) bool { return r.Kind == policy.Hide && r.Target == path })
	if _, err := os.Stat(path); err == nil && !hidden {
		p.Layer.Rules = append(p.Layer.Rules, policy.Rule{Kind: policy.Hide, Target: path, Source: p.source(), Latent: true})
	}
}

// load decodes one of the user's JSON files, if it exists, and hides it.
func load[T any](p *Profile, path string) (T, error) {
	p.hide(path)
	return decodeFile[T](path)
}

// decodeFile returns the zero value for a file that is missing or empty.
func decodeFile[T any](path string) (value T, err error) {
	raw, err := jsonfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && strings.TrimSpace(string(raw)) == "" {
		return value, nil
	}
	if err != nil {
		return value, err
	}
	doc, err := jsonfile.Parse(path, raw)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(doc.JSON(), &value); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// list returns a directory's entries, or none if it cannot be read.
func list(dir string) []fs.DirEntry {
	f, err := os.Open(dir + string(filepath.Separator)) // the slash refuses a pipe
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.ReadDir(maxEntries)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}
