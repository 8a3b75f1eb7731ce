package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/locate"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/printable"
	"github.com/usher/usher/internal/settings"
)

// A Change adds or removes directories (Kind Write) or hosts (Kind Host).
// By default it is saved for the workspace and reaches all its sandboxes.
type Change struct {
	Kind    policy.Kind
	Remove  bool
	Targets []string // as typed
	User    bool     // for every workspace
	NoSave  bool     // for running sandboxes only
	Only    bool     // for this sandbox only, and not saved
}

const unsavedSource = "granted live, not saved"

// Apply makes a change for the workspace or seat that the options name. Running
// sandboxes have it when Apply returns. With an error, the outcome still says
// what was done; a bad target changes nothing.
func Apply(ctx context.Context, opts Options, c Change) (Outcome, error) {
	s, err := findSite(opts)
	if err != nil {
		return Outcome{}, err
	}
	base := s.cwd
	if c.User { // it needs no workspace, so it can be made from anywhere
		s.workspace = ""
	}
	d := &declaration{site: s}
	if !c.Remove {
		if d, err = declare(ctx, s, ""); err != nil {
			return Outcome{}, err
		}
	} else if loaded, err := s.loadSettings(); err == nil { // a broken file must not stand in the way of a revoke
		d.layers = append([]policy.Layer{s.workspaceLayer()}, loaded.Layers...)
	}
	return d.change(c, base, nil)
}

// ApplyTrust brings the user's trust in a project, just given or withdrawn, to
// the sandboxes that run there. It fails if one keeps what was withdrawn.
func ApplyTrust(workspace string, withdrawn bool) (Outcome, error) {
	s, err := findSite(Options{Workspace: workspace})
	if err != nil {
		return Outcome{}, err
	}
	out := Outcome{Remove: withdrawn}
	err = (&declaration{site: s}).send(Change{}, edit{Trust: true, Remove: withdrawn}, nil, &out)
	return out, errors.Join(err, out.shortfall())
}

// Change is Apply for this sandbox's workspace, where relative paths start.
func (s *Sandbox) Change(_ context.Context, c Change) (Outcome, error) {
	return s.declared.Load().change(c, s.startDir(), s)
}

func (d *declaration) change(c Change, base string, self *Sandbox) (Outcome, error) {
	out := Outcome{Kind: c.Kind, Remove: c.Remove, Targets: []string{}, Sandboxes: []Reach{}}
	e := edit{Kind: c.Kind, Remove: c.Remove, Source: unsavedSource}
	var err error
	if e.Targets, err = d.readTargets(c, base); err != nil {
		return out, err
	}
	if c.Remove {
		// Saving can wait or fail, so the running sandboxes come first. Those that
		// start meanwhile are told below.
		err = d.send(c, e, self, &out)
	} else if d.unconfinedBy != "" {
		out.Notes = []string{"Nothing is confined (" + d.unconfinedBy + "), so there is nothing to grant, and nothing was saved."}
		return out, nil
	} else if err := d.checkGrant(e); err != nil {
		return out, err
	}
	if !c.NoSave && !c.Only {
		var unsaved error
		out.File, out.Targets, unsaved = d.save(c, e.Targets)
		if unsaved != nil && !c.Remove {
			return out, unsaved
		} else if unsaved != nil {
			err = errors.Join(err, fmt.Errorf("later sandboxes get it again if it was saved: %w", unsaved))
		}
		e.Source = cmp.Or(out.File, e.Source)
	}
	err = errors.Join(err, d.send(c, e, self, &out))
	return out, d.conclude(&out, c, e, err)
}

func (d *declaration) checkGrant(e edit) error {
	next, _ := e.applyTo(d)
	r, err := next.resolve(locate.New())
	if err != nil {
		return err
	}
	return e.objection(r)
}

// readTargets returns the real directories or normalised hosts, each once.
func (d *declaration) readTargets(c Change, base string) ([]string, error) {
	if len(c.Targets) == 0 {
		return nil, errors.New("name at least one directory or host")
	}
	var targets []string
	for _, typed := range c.Targets {
		var target string
		var err error
		if c.Kind == policy.Host {
			var pattern policy.HostPattern
			pattern, err = policy.ParseHost(typed)
			target = pattern.String()
		} else {
			target, err = d.readDir(typed, base, c.Remove)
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

func (d *declaration) readDir(typed, base string, remove bool) (string, error) {
	at := d.dirs.Abs(typed, base)
	shown := printable.Quote(at)
	switch place := locate.Find(at); {
	case typed == "" || strings.ContainsRune(typed, 0):
		return "", fmt.Errorf("%q is not a path", typed)
	case remove && place.Path == d.workspace:
		return "", fmt.Errorf("%s is the workspace, which cannot be removed; start with --read-only instead", shown)
	case remove && d.grantOf(policy.Write, at) != nil:
		return at, nil // as it was saved, wherever that leads now
	case remove:
		return place.Path, nil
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
func (d *declaration) save(c Change, targets []string) (file string, changed []string, err error) {
	scope := settings.Scope{Workspace: d.workspace, Seat: d.opts.Seat, User: c.User}
	if c.Remove {
		// One by one, as Revoke answers with where a path leads now.
		for _, target := range targets {
			from, removed, err := settings.Revoke(d.dirs, scope, c.Kind, []string{target})
			if err != nil {
				return file, changed, err
			} else if len(removed) > 0 {
				file, changed = from, append(changed, target)
			}
		}
		return file, changed, nil
	}
	targets = slices.DeleteFunc(slices.Clone(targets), func(target string) bool {
		r := d.grantOf(c.Kind, target)
		return !c.User && r != nil && r.Source != unsavedSource
	})
	if len(targets) > 0 {
		file, changed, err = settings.Grant(d.dirs, scope, c.Kind, targets)
	}
	if len(changed) == 0 {
		file = ""
	}
	return file, changed, err
}

// send applies an edit to each running sandbox that it is for and that the
// outcome does not list yet.
func (d *declaration) send(c Change, e edit, self *Sandbox, out *Outcome) error {
	told := func(name string) bool {
		return slices.ContainsFunc(out.Sandboxes, func(r Reach) bool { return r.Name == name })
	}
	if self != nil && !told(self.name) {
		out.add(self.beginEdit(e)())
	}
	if self != nil && (c.Only || self.opts.Bare) {
		return nil
	}
	all, err := addresses(d.dirs)
	all = slices.DeleteFunc(all, func(a address) bool {
		if c.User {
			return told(a.name) || strings.HasPrefix(a.scope, "s") // seats inherit no grants
		}
		return told(a.name) || a.scope != d.scope()
	})
	out.add(askAll(all, controlRequest{Edit: &e}, func(a address, reply controlReply, err error) Reach {
		if errors.Is(err, errSuspended) {
			return Reach{Name: a.name, Effect: OnResume, Changed: e.Targets}
		} else if err != nil {
			return Reach{Name: a.name, Effect: Failed, Error: err.Error()}
		}
		return reply.Reach
	})...)
	return err
}

// runningAbove names a sandbox whose workspace holds this one, as a command
// that is typed in a subdirectory was most likely meant for it.
func (d *declaration) runningAbove() []string {
	all, _ := addresses(d.dirs) // send has reported the error
	for above := d.site; d.opts.Seat == "" && len(above.workspace) > 1; {
		above.workspace = path.Dir(above.workspace)
		if i := slices.IndexFunc(all, func(a address) bool { return a.scope == above.scope() }); i >= 0 {
			return []string{"Sandbox " + all[i].name + " runs in a directory above, and was not changed; to reach it, add -C " + policy.Quote(above.workspace)}
		}
	}
	return nil
}

// conclude accounts for each target, and fails unless something changed and
// every sandbox has it.
func (d *declaration) conclude(out *Outcome, c Change, e edit, err error) error {
	changed := slices.Clone(out.Targets)
	for _, reach := range out.Sandboxes {
		changed = append(changed, reach.Changed...)
	}
	err = errors.Join(out.shortfall(), err)
	if len(out.Sandboxes) == 0 {
		out.Notes = d.runningAbove()
	}
	out.Targets = slices.DeleteFunc(slices.Clone(e.Targets), func(t string) bool { return !slices.Contains(changed, t) })
	var unchanged []string
	for _, target := range e.Targets {
		before := d.grantOf(c.Kind, target)
		switch {
		case !slices.Contains(changed, target):
			unchanged = append(unchanged, whyUnchanged(c, printable.Quote(target), before, len(out.Sandboxes) > 0))
		case c.Remove && !c.NoSave && !c.Only:
			out.Notes = append(out.Notes, d.stillGranted(c.Kind, target)...)
		case target == d.home:
			out.Notes = append(out.Notes, "Your real home replaces the private one; known credential stores in it stay hidden.")
		}
	}
	if len(out.Targets) == 0 && err == nil {
		out.Sandboxes = []Reach{}
		return errors.New(strings.Join(unchanged, "; "))
	}
	if err == nil {
		out.Notes = append(out.Notes, unchanged...)
	}
	return err
}

func whyUnchanged(c Change, target string, before *policy.Rule, running bool) string {
	switch {
	case c.NoSave && !running:
		return "no sandbox is running here to take " + target + "; leave out --no-save to change later ones"
	case c.Remove && before != nil:
		return target + " is granted by " + before.Source + "; remove it there"
	case c.Remove:
		return target + " is not granted, so there is nothing to remove"
	case before != nil:
		return target + " is already granted (" + before.Source + ")"
	default:
		return target + " is already granted"
	}
}

// stillGranted warns if a file that usher does not write will grant it again.
func (d *declaration) stillGranted(kind policy.Kind, target string) []string {
	loaded, err := d.loadSettings()
	if err != nil {
		return []string{"The settings cannot be read: " + err.Error()}
	}
	if r := (&declaration{layers: loaded.Layers}).grantOf(kind, target); r != nil {
		return []string{"New sandboxes still get " + printable.Quote(target) + " from " + r.Source + "; remove it there."}
	}
	return nil
}
