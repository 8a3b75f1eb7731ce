package agent

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"github.com/usher/usher/internal/agent/description"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/rawjson"
)

// copiedList names, in the private home, the files there that are usher's copies.
const copiedList = StateDir + "/copied.json"

// described is an agent that a file describes. Few of those can be told to look
// elsewhere, so its files keep their usual names, in the private home.
type described struct {
	*description.Agent
	env     dirs.Environ // outside, as the agent would see it
	vars    []string
	files   map[string][]*copiedFile // by their key under copy
	carried map[string]string        // from a name in the home to the user's own file
}

func describedAdapter(a *description.Agent) *Adapter {
	return &Adapter{Name: a.Name, description: a, survey: func(p *Profile) (cli, error) {
		d := &described{Agent: a, env: p.request.Env, files: make(map[string][]*copiedFile), carried: make(map[string]string)}
		return d, d.survey(p)
	}}
}

// OwnDirs returns where an agent that a file describes keeps its state outside.
func (a *Adapter) OwnDirs(r Request) (paths []string) {
	if a.description != nil {
		for _, dir := range a.description.State {
			paths = append(paths, pathOutside(a.description, r, dir))
		}
	}
	return paths
}

// pathOutside returns where a description's path is, as variables may move it.
func pathOutside(a *description.Agent, r Request, path string) string {
	for _, moved := range [][2]string{
		{a.HomeVariable, "~/"}, {"XDG_CONFIG_HOME", "~/.config/"}, {"XDG_DATA_HOME", "~/.local/share/"}, {"XDG_STATE_HOME", "~/.local/state/"},
	} {
		if rest, ok := strings.CutPrefix(path, moved[1]); ok && filepath.IsAbs(r.Env.Get(moved[0])) {
			return filepath.Join(r.Env.Get(moved[0]), rest)
		}
	}
	return r.Dirs.Abs(path, "/")
}

func nameInHome(path string) string { return filepath.Clean(strings.TrimPrefix(path, "~/")) }

func (d *described) survey(p *Profile) error {
	// These decide where a key is sent.
	p.Layer.Add(policy.Protect, p.source(), p.Adapter.OwnDirs(p.request)...)
	if len(d.Arguments) > 0 {
		p.intercept(d.Arguments...)
	}
	for _, pattern := range d.Carry {
		d.carry(p, pattern)
	}
	if err := errors.Join(d.readEnvFile(p), d.readFiles(p)); err != nil {
		return err
	}
	for _, name := range d.Variables {
		d.pass(name)
	}
	for _, s := range d.Secrets {
		if err := d.bindSecret(p, s); err != nil {
			return err
		}
	}
	if len(d.Secrets) > 0 && len(p.described) == 0 {
		p.warn("no model key or login was found; %s", d.signIn())
	}
	for _, key := range slices.Sorted(maps.Keys(d.files)) {
		for _, file := range d.files[key] {
			file.finish(p)
		}
	}
	return nil
}

func (d *described) signIn() string {
	if d.SignIn == "" {
		return "sign in with `" + d.Name + "` outside usher"
	}
	return d.SignIn
}

func (d *described) pass(name string) {
	if value, set := d.env.Lookup(name); set {
		d.vars = append(d.vars, name+"="+value)
	}
}

func (d *described) carry(p *Profile, pattern string) {
	dir, last := filepath.Split(pathOutside(d.Agent, p.request, pattern))
	for _, entry := range list(dir) {
		if ok, _ := filepath.Match(last, entry.Name()); ok {
			path := filepath.Join(dir, entry.Name())
			d.carried[filepath.Join(filepath.Dir(nameInHome(pattern)), entry.Name())] = path
			p.expose(path)
		}
	}
}

// readEnvFile puts the first of the agent's own files of variables beneath the shell's.
func (d *described) readEnvFile(p *Profile) error {
	for _, name := range d.EnvFiles {
		path := pathOutside(d.Agent, p.request, name)
		if info, err := os.Stat(path); err != nil || info.IsDir() { // .env is also a name for a virtual environment
			continue
		}
		raw, err := jsonfile.Read(path)
		if err == nil {
			raw, err = jsonfile.Decode(path, raw)
		}
		if err != nil {
			return err
		}
		p.hide(path)
		values, err := godotenv.UnmarshalBytes(raw)
		if err != nil { // it would quote the file
			return fmt.Errorf("%s has a line that is not NAME=VALUE; mend or remove that line", path)
		}
		for name, value := range values {
			d.env = slices.Insert(slices.Clip(d.env), 0, name+"="+value)
		}
		return nil
	}
	return nil
}

func (d *described) environ(*Instance) []string {
	env := slices.Clone(d.vars)
	for _, name := range slices.Sorted(maps.Keys(d.Set)) {
		env = append(env, name+"="+d.Set[name])
	}
	return env
}

func (d *described) configure(in *Instance, _ []Server) error {
	root, err := os.OpenRoot(in.sandbox.HomeDir)
	if err != nil {
		return err
	}
	defer root.Close()
	home := &state{root: root}
	ours := home.read(copiedList)
	for _, files := range d.files {
		for _, file := range files {
			err = errors.Join(err, home.replaceCopy(file.name, file.inside, ours))
		}
	}
	if d.Instructions != "" {
		text, failure := in.withBriefing(pathOutside(d.Agent, in.request, d.Instructions))
		if len(text) == 0 {
			text = nil
		}
		err = errors.Join(err, failure, home.replaceCopy(nameInHome(d.Instructions), text, ours))
	}
	for name, path := range d.carried {
		if path != filepath.Join(in.sandbox.Home, name) { // or the grant has put it there
			err = errors.Join(err, home.link(name, path))
		}
	}
	return errors.Join(err, home.write(copiedList, rawjson.Encode(ours)))
}

// replaceCopy writes a copy of one of the user's files, or removes an earlier
// one if content is nil. A file that the agent made by itself is never lost.
func (s *state) replaceCopy(name string, content []byte, ours rawjson.Object) error {
	_, missing := s.root.Lstat(name)
	switch {
	case content == nil && ours.Has(name):
		delete(ours, name)
		return s.root.RemoveAll(name)
	case content == nil:
		return nil
	case missing == nil && !ours.Has(name):
		if err := s.setAside(name); err != nil {
			return err
		}
	}
	ours[name] = rawjson.Encode(true)
	if err := makeParents(s.root, name); err != nil {
		return err
	}
	return s.write(name, content)
}

func (d *described) arguments(_ *Instance, args []string) ([]string, error) {
	return slices.Concat(d.Arguments, args), nil
}

func (d *described) headless(*Instance, Turn, []string) (*Launch, error) {
	return nil, notASeat(d.Name)
}
