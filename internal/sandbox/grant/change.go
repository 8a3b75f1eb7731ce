// Package grant adds and removes directories, hosts and ports: it checks them, saves
// them, and sends them to the sandboxes that are running.
package grant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/printable"
)

// A Change adds or removes directories (Kind Write or Read), hosts or ports.
// By default it is saved for the workspace and reaches all its sandboxes.
type Change struct {
	Kind    policy.Kind
	Remove  bool
	Targets []string // as typed
	User    bool     // for every workspace
	NoSave  bool     // for running sandboxes only
	Only    bool     // for this sandbox only, and not saved
	Sandbox string   // of the running sandboxes, for the one of this name only
	// Exact refuses a path with a link in it. The targets were shown to the
	// user earlier, and a sandbox may have put a link in their place since.
	Exact bool
}

// A Local is a sandbox of this process, which a change reaches directly.
type Local struct {
	Name string
	Edit func(resolve.Edit) control.Reach
}

// A request is a change on its way.
type request struct {
	*resolve.Declaration
	Change
	local *Local
	out   Outcome
}

// Apply makes a change for the workspace or seat that the options name. Running
// sandboxes have it when Apply returns. With an error, the outcome still says
// what was done; a bad target changes nothing.
func Apply(ctx context.Context, opts resolve.Options, c Change) (Outcome, error) {
	l, err := resolve.Locate(opts)
	if err != nil {
		return Outcome{}, err
	}
	if c.User { // it needs no workspace, so it can be made from anywhere
		l.Workspace = ""
	}
	var d *resolve.Declaration
	if c.Remove {
		d, _ = resolve.DeclareSettings(l) // a broken file must not stand in the way of a revoke
	} else if d, err = resolve.Declare(ctx, l, ""); err != nil {
		return Outcome{}, err
	}
	return ApplyTo(d, c, l.Cwd, nil)
}

// ApplyTo is Apply for a declaration at hand. Relative paths start at base.
func ApplyTo(d *resolve.Declaration, c Change, base string, local *Local) (Outcome, error) {
	r := &request{d, c, local, Outcome{Kind: c.Kind, Remove: c.Remove, Targets: []string{}, Sandboxes: []control.Reach{}}}
	err := r.run(base)
	return r.out, err
}

// ApplyTrust brings the user's trust in a project, just given or withdrawn, to
// the sandboxes that run there. It fails if one keeps what was withdrawn.
func ApplyTrust(workspace string, withdrawn bool) (Outcome, error) {
	l, err := resolve.Locate(resolve.Options{Workspace: workspace})
	if err != nil {
		return Outcome{}, err
	}
	r := &request{Declaration: &resolve.Declaration{Location: l}, out: Outcome{Remove: withdrawn}}
	err = r.send(resolve.Edit{Trust: true, Remove: withdrawn})
	return r.out, errors.Join(err, r.out.shortfall())
}

func (r *request) run(base string) (err error) {
	e := resolve.Edit{Kind: r.Kind, Remove: r.Remove, Source: resolve.UnsavedSource}
	if e.Targets, err = r.readTargets(base); err != nil {
		return err
	}
	if err := r.chooseSandbox(); err != nil {
		return err
	}
	if r.Remove {
		// Saving can wait or fail, so the running sandboxes come first. Those that
		// start meanwhile are told below.
		err = r.send(e)
	} else if !r.Confined() {
		r.out.Notes = []string{"Nothing is confined (" + r.UnconfinedBy + "), so there is nothing to grant, and nothing was saved."}
		return nil
	} else if _, _, err := r.Grant(e, ""); err != nil {
		return err
	}
	if !r.NoSave && !r.Only {
		var unsaved error
		r.out.File, r.out.Targets, unsaved = r.save(e.Targets)
		if unsaved != nil && !r.Remove {
			return unsaved
		} else if unsaved != nil {
			err = errors.Join(err, fmt.Errorf("later sandboxes get it again if it was saved: %w", unsaved))
		}
		e.Source = cmp.Or(r.out.File, e.Source)
	}
	err = errors.Join(err, r.send(e))
	if r.Kind == policy.Port && !r.Remove && r.out.File != "" && r.out.shortfall() != nil {
		// A port that is taken would only trouble later launches.
		_, _, unsaved := settings.Revoke(r.Dirs, r.scope(), r.Kind, r.out.Targets)
		r.out.File, r.out.Targets, err = "", nil, errors.Join(err, unsaved)
	}
	return r.conclude(e, err)
}

// chooseSandbox checks the one that was named. Only one can publish a port.
func (r *request) chooseSandbox() error {
	publishes := r.Kind == policy.Port && !r.Remove && strings.HasPrefix(r.Targets[0], string(policy.Publish))
	if publishes && r.local != nil {
		r.Sandbox = r.local.Name
		return nil
	} else if !publishes && r.Sandbox == "" {
		return nil
	}
	all, err := control.List(r.Dirs)
	here := slices.DeleteFunc(all, func(a control.Address) bool { return a.Scope != control.Scope(r.Location) })
	var names []string
	for _, a := range control.AskAll(here, control.Request{}) {
		names = append(names, a.Name)
	}
	if r.Sandbox != "" && !slices.Contains(names, r.Sandbox) {
		return fmt.Errorf("no sandbox named %q is running in this workspace; usher ps lists them", r.Sandbox)
	} else if r.Sandbox == "" && len(names) > 1 {
		return fmt.Errorf("only one sandbox can publish a port, and %s run here; choose one with --name", strings.Join(names, " and "))
	}
	return err
}

func (r *request) scope() settings.Scope {
	return settings.Scope{Workspace: r.Workspace, Seat: r.Options.Seat, User: r.User, Exact: !r.Remove}
}

// readTargets returns the real directories, or the normalised hosts or ports, each once.
func (r *request) readTargets(base string) ([]string, error) {
	if len(r.Targets) == 0 {
		return nil, errors.New("name at least one directory, host or port")
	}
	var targets []string
	for _, typed := range r.Targets {
		var target string
		var err error
		switch r.Kind {
		case policy.Host:
			var pattern policy.HostPattern
			pattern, err = policy.ParseHost(typed)
			target = pattern.String()
		case policy.Port:
			var ports policy.PortMap
			ports, err = policy.ParsePortTarget(typed)
			target = ports.String()
		default:
			target, err = r.readDir(typed, base)
		}
		if err != nil {
			return nil, err
		}
		if !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	return targets, nil
}

func (r *request) readDir(typed, base string) (string, error) {
	at := r.Dirs.Abs(typed, base)
	shown := printable.Quote(at)
	switch place := paths.Find(at); {
	case typed == "" || strings.ContainsRune(typed, 0):
		return "", fmt.Errorf("%q is not a path", typed)
	case r.Remove && place.Path == r.Workspace:
		return "", fmt.Errorf("%s is the workspace, which cannot be removed; start with --read-only instead", shown)
	case r.Remove && (r.GrantOf(policy.Write, at) != nil || r.GrantOf(policy.Read, at) != nil):
		return at, nil // as it was saved, wherever that leads now
	case r.Remove:
		return place.Path, nil
	case r.Exact && place.Path != at:
		return "", fmt.Errorf("%s now leads to %s, which is not what was asked for; nothing was granted", shown, printable.Quote(place.Path))
	case r.Kind == policy.Read && r.GrantOf(policy.Write, place.Path) != nil:
		return "", fmt.Errorf("%s is writable (%s); to make it read-only, remove it first", shown, r.GrantOf(policy.Write, place.Path).Source)
	case place.Locked != "":
		return "", fmt.Errorf("%s cannot be reached: you have no permission to enter %s", shown, printable.Quote(place.Locked))
	case place.Info == nil:
		return "", fmt.Errorf("%s does not exist; create it first, or check the spelling", shown)
	case !place.Info.IsDir():
		return "", fmt.Errorf("%s is a file, not a directory; name the directory that holds it", shown)
	case place.Path == "/":
		return "", errors.New("/ is too wide to add; name the directories that the agent needs")
	default:
		return place.Path, nil
	}
}

// save stores a change. It returns the file, if that was changed, and the
// targets that changed it.
func (r *request) save(targets []string) (file string, changed []string, err error) {
	scope := r.scope()
	if r.Remove {
		// One by one, as Revoke answers with where a path leads now.
		for _, target := range targets {
			from, removed, err := settings.Revoke(r.Dirs, scope, r.Kind, []string{target})
			if err != nil {
				return file, changed, err
			} else if len(removed) > 0 {
				file, changed = from, append(changed, target)
			}
		}
		return file, changed, nil
	}
	targets = slices.DeleteFunc(slices.Clone(targets), func(target string) bool {
		rule := r.GrantOf(r.Kind, target)
		return !r.User && rule != nil && rule.Source != resolve.UnsavedSource
	})
	if len(targets) > 0 {
		file, changed, err = settings.Grant(r.Dirs, scope, r.Kind, targets)
	}
	if len(changed) == 0 {
		file = ""
	}
	return file, changed, err
}

// send applies an edit to each running sandbox that it is for and that the
// outcome does not list yet.
func (r *request) send(e resolve.Edit) error {
	told := func(name string) bool {
		return slices.ContainsFunc(r.out.Sandboxes, func(reach control.Reach) bool { return reach.Name == name })
	}
	if r.local != nil && !told(r.local.Name) {
		r.out.add(r.local.Edit(e))
	}
	if r.local != nil && (r.Only || r.Options.Bare) {
		return nil
	}
	all, err := control.List(r.Dirs)
	all = slices.DeleteFunc(all, func(a control.Address) bool {
		if r.User {
			return told(a.Name) || a.IsSeat() // seats inherit no grants
		}
		return told(a.Name) || a.Scope != control.Scope(r.Location) || r.Sandbox != "" && a.Name != r.Sandbox
	})
	for _, a := range control.AskAll(all, control.Request{Edit: &e}) {
		if errors.Is(a.Failure, control.ErrSuspended) {
			a.Reach = control.Reach{Name: a.Name, Effect: control.OnResume, Changed: e.Targets}
		} else if a.Failure != nil {
			a.Reach = control.Reach{Name: a.Name, Effect: control.Failed, Error: a.Failure.Error()}
		}
		r.out.add(a.Reach)
	}
	return err
}
