package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/atomicfile"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Sandbox is what an agent needs of the place where it will run.
type Sandbox struct {
	HomeDir   string       // where the private home is kept
	Home      string       // where commands find it
	Env       dirs.Environ // the variables inside, before the agent's own
	CanRead   func(path string) policy.Decision
	Briefing  string // what to tell the agent; "" for nothing
	Clipboard bool   // OfferImage may be called
	// Serve starts a route, and returns its loopback URL inside.
	Serve func(*Route) (string, error)
}

// An Instance is an agent made ready in one sandbox. Its methods are not safe
// for concurrent use.
type Instance struct {
	*Profile
	sandbox    Sandbox
	state      *state
	dir        string // the state directory, as commands see it
	routeURLs  map[*api]string
	stopImport func() error
}

// Open starts the agent's routes and prepares its state directory.
func (p *Profile) Open(s Sandbox) (*Instance, error) {
	for _, check := range p.requirements {
		if err := check(s); err != nil {
			return nil, err
		}
	}
	in := &Instance{Profile: p, sandbox: s, routeURLs: make(map[*api]string), stopImport: func() error { return nil }}
	var err error
	for _, route := range p.routes {
		if in.routeURLs[route.api], err = s.Serve(route); err != nil {
			return nil, fmt.Errorf("routing the model API of %s: %w", p.Adapter.Name, err)
		}
	}
	if in.state, err = claimState(s.HomeDir, p.Adapter.Name, p.history); err != nil {
		return nil, in.stateError(err)
	}
	in.dir = filepath.Join(s.Home, in.state.name)
	if err := cmp.Or(in.prepare(p.links, nil, true), in.stateError(in.writeShims())); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	in.importConversations()
	return in, nil
}

func (in *Instance) prepare(links map[string]string, servers []Server, brief bool) error {
	in.removeBriefing()
	name := in.briefingFile()
	brief = brief && name != "" && in.sandbox.Briefing != ""
	own := links[name]
	if brief {
		links = maps.Clone(links)
		delete(links, name)
	}
	if err := in.state.relink(links); err != nil {
		return in.stateError(err)
	}
	if brief {
		if err := in.writeBriefing(name, own); err != nil {
			return err
		}
	}
	return in.stateError(in.cli.configure(in, servers))
}

// shims returns the scripts that come first on PATH, by name.
func (in *Instance) shims() map[string]string {
	scripts := make(map[string]string)
	if in.shim != "" {
		scripts[in.Adapter.Name] = in.shim
	}
	if in.sandbox.Clipboard {
		scripts["xclip"], scripts["wl-paste"] = clipboardScript, clipboardScript
	}
	return scripts
}

func (in *Instance) writeShims() (err error) {
	for _, name := range []string{pastedImage, "shims"} { // what an earlier launch left
		err = cmp.Or(err, in.state.root.RemoveAll(name))
	}
	for name, script := range in.shims() {
		err = cmp.Or(err, makeDir(in.state.root, "shims"), atomicfile.WriteIn(in.state.root, "shims/"+name, []byte(script), atomicfile.Options{Mode: 0o700}))
	}
	return err
}

func (in *Instance) stateError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("preparing the state of %s in the private home: %w; `usher clean` removes a damaged home", in.Adapter.Name, err)
}

// Environ returns what to add to the variables of every command in the sandbox.
func (in *Instance) Environ(inside dirs.Environ) []string {
	env := in.cli.environ(in)
	for _, name := range slices.Sorted(maps.Keys(in.variables)) {
		env = append(env, name+"="+in.variables[name].standIn)
	}
	if len(in.shims()) > 0 {
		env = append(env, "PATH="+filepath.Join(in.dir, "shims")+":"+inside.Get("PATH"))
	}
	return env
}

// Command gives the agent these MCP servers, and returns the command to start
// in place of argv. Only the CLI's own command line gains arguments.
func (in *Instance) Command(argv []string, servers []Server) ([]string, error) {
	if len(servers) > 0 {
		if err := in.cli.configure(in, plainNames(servers)); err != nil {
			return nil, in.stateError(err)
		}
	}
	if !in.Adapter.isProgram(argv) {
		return argv, nil
	}
	args, err := in.cli.arguments(in, argv[1:])
	return append([]string{argv[0]}, args...), err
}

// Launch prepares a headless turn. readable lists the declared paths, to which
// and to the workspace a public turn's reads are held.
func (in *Instance) Launch(t Turn, readable []string) (*Launch, error) {
	if err := in.Adapter.Check(t); err != nil {
		return nil, err
	}
	t.Servers = plainNames(t.Servers)
	var wasPublic bool
	t.Session, wasPublic = strings.CutPrefix(t.Session, publicMark)
	if t.Public {
		if !wasPublic {
			t.Session = "" // its history holds other tools, and what they found
		}
		// An earlier turn may have had a shell, and left settings or hooks.
		if err := in.state.clear(in.history); err != nil {
			return nil, in.stateError(err)
		}
	}
	links := make(map[string]string)
	for _, dir := range t.Skills {
		name := "skills/" + filepath.Base(dir)
		for links[name] != "" {
			name += "-x"
		}
		links[name] = dir
	}
	if err := in.prepare(links, t.Servers, !t.Public); err != nil {
		return nil, err
	}
	l, err := in.cli.headless(in, t, readable)
	if err != nil {
		return nil, in.stateError(err)
	}
	l.name, l.resumed, l.public = in.Adapter.Name, t.Session != "", t.Public
	return l, nil
}

// Close gives up the state directory, after any refresh of a login has ended.
func (in *Instance) Close() error {
	err := in.stopImport()
	for _, l := range in.logins {
		err = errors.Join(err, l.close())
	}
	return errors.Join(err, in.state.close())
}
