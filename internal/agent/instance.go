package agent

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/usher/usher/internal/sys/atomicfile"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Home is a sandbox's private home.
type Home struct {
	Dir string // where it is kept
	At  string // where commands find it
}

// An Instance is an agent made ready in one sandbox. Its methods are not safe
// for concurrent use.
type Instance struct {
	*Profile
	state *state
	dir   string // the state directory, as commands see it
	urls  map[*Endpoint]string
}

// Open prepares the agent's state directory. It calls serve for each model API,
// which returns the loopback URL at which the sandbox reaches it.
func (p *Profile) Open(home Home, serve func(*Endpoint) (string, error)) (*Instance, error) {
	in := &Instance{Profile: p, urls: make(map[*Endpoint]string)}
	var err error
	for _, e := range p.endpoints {
		e.mint()
		if in.urls[e], err = serve(e); err != nil {
			return nil, fmt.Errorf("routing the model API of %s: %w", p.Adapter.Name, err)
		}
	}
	if in.state, err = claimState(home.Dir, p.Adapter.Name, p.history); err != nil {
		return nil, in.stateError(err)
	}
	in.dir = filepath.Join(home.At, in.state.name)
	if err := cmp.Or(in.prepare(p.links, nil), in.stateError(in.writeShim())); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	return in, nil
}

func (in *Instance) prepare(links map[string]string, servers []Server) error {
	if err := in.state.relink(links); err != nil {
		return in.stateError(err)
	}
	return in.stateError(in.cli.configure(in, servers))
}

func (in *Instance) writeShim() error {
	if in.shim == "" {
		return nil
	}
	name := "bin/" + in.Adapter.Name
	return cmp.Or(makeDir(in.state.root, "bin"), atomicfile.WriteIn(in.state.root, name, []byte(in.shim), atomicfile.Options{Mode: 0o700}))
}

func (in *Instance) stateError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("preparing the state of %s in the private home: %w; `usher clean` removes a damaged home", in.Adapter.Name, err)
}

// Environ returns what to add to the variables of every command in the sandbox.
func (in *Instance) Environ(inside dirs.Environ) []string {
	if in.shim == "" {
		return in.cli.environ(in)
	}
	return append(in.cli.environ(in), "PATH="+filepath.Join(in.dir, "bin")+":"+inside.Get("PATH"))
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
	if t.Session, wasPublic = strings.CutPrefix(t.Session, publicMark); t.Public {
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
	if err := in.prepare(links, t.Servers); err != nil {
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
	var err error
	for _, e := range in.endpoints {
		if e.login != nil {
			err = errors.Join(err, e.login.close())
		}
	}
	return errors.Join(err, in.state.close())
}
