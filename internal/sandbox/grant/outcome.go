package grant

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/printable"
)

// An Outcome says what a Change did.
type Outcome struct {
	Kind      policy.Kind     `json:"kind"`
	Remove    bool            `json:"remove"`
	Targets   []string        `json:"targets"`         // those for which something changed
	File      string          `json:"saved,omitempty"` // where that was saved
	Sandboxes []control.Reach `json:"sandboxes"`
	Notes     []string        `json:"notes,omitempty"`
}

func (o *Outcome) add(reach control.Reach) {
	if reach.Effect != control.Ended {
		o.Sandboxes = append(o.Sandboxes, reach)
	}
}

// shortfall returns an error for each sandbox that lacks a grant through a
// failure, or that keeps what was removed.
func (o Outcome) shortfall() error {
	var errs []error
	for _, reach := range o.Sandboxes {
		switch {
		case reach.Effect == control.Failed:
			errs = append(errs, fmt.Errorf("sandbox %s was not changed: %s", reach.Name, reach.Error))
		case reach.Effect == control.OnResume && o.Remove:
			errs = append(errs, fmt.Errorf("sandbox %s keeps its access until you resume or end it", reach.Name))
		case len(reach.Kept) > 0:
			errs = append(errs, fmt.Errorf("commands that are running in sandbox %s keep %s; end or restart them",
				reach.Name, printable.Quote(strings.Join(reach.Kept, ", "))))
		}
	}
	return errors.Join(errs...)
}

// InForce reports whether every sandbox has the change now, with nothing to remark.
func (o Outcome) InForce() bool {
	return !slices.ContainsFunc(o.Sandboxes, func(reach control.Reach) bool { return reach.Effect != control.Now || len(reach.Notes) > 0 })
}

// String returns the reply for a person, with no final newline. It is "" when
// nothing happened.
func (o Outcome) String() string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, target := range o.Targets {
		add("%s", o.describe(target))
	}
	if len(o.Targets) > 0 {
		if o.File != "" {
			add("Saved in %s", printable.Quote(o.File))
		} else {
			add("Nothing was saved.")
		}
		if len(o.Sandboxes) == 0 {
			add("No sandbox is running; it applies from the next launch.")
		}
	}
	for _, reach := range o.Sandboxes {
		switch reach.Effect {
		case control.Now:
			add("In force now in sandbox %s.", reach.Name)
		case control.NextCommand:
			add("Sandbox %s has it from its next command; those already running keep the access they had.", reach.Name)
		case control.OnResume:
			add("Sandbox %s is suspended, and takes the change when you resume it.", reach.Name)
		case control.NotConfined:
			add("Nothing is confined in sandbox %s, so it makes no difference there.", reach.Name)
		case control.Failed, control.Ended:
		}
		for _, note := range reach.Notes {
			add("  %s", note)
		}
		for _, h := range reach.Holders {
			add("  process %d (%q) still holds %q, and keeps that access until it lets go", h.PID, h.Command, h.Path)
		}
	}
	return strings.Join(append(lines, o.Notes...), "\n")
}

// runningAbove names a sandbox whose workspace holds this one, as a command
// that is typed in a subdirectory was most likely meant for it.
func (r *request) runningAbove() []string {
	all, _ := control.List(r.Dirs) // send has reported the error
	for above := r.Location; r.Options.Seat == "" && len(above.Workspace) > 1; {
		above.Workspace = path.Dir(above.Workspace)
		if i := slices.IndexFunc(all, func(a control.Address) bool { return a.Scope == control.Scope(above) }); i >= 0 {
			return []string{"Sandbox " + all[i].Name + " runs in a directory above, and was not changed; to reach it, add -C " + policy.Quote(above.Workspace)}
		}
	}
	return nil
}

// ErrUnchanged matches the error of a change that made no difference.
var ErrUnchanged = errors.New("nothing was changed")

type unchangedError string

func (e unchangedError) Error() string        { return string(e) }
func (e unchangedError) Is(target error) bool { return target == ErrUnchanged }

// conclude accounts for each target, and fails unless something changed and
// every sandbox has it.
func (r *request) conclude(e resolve.Edit, err error) error {
	out := &r.out
	changed := slices.Clone(out.Targets)
	for _, reach := range out.Sandboxes {
		changed = append(changed, reach.Changed...)
	}
	err = errors.Join(out.shortfall(), err)
	if len(out.Sandboxes) == 0 {
		out.Notes = r.runningAbove()
	}
	out.Targets = slices.DeleteFunc(slices.Clone(e.Targets), func(t string) bool { return !slices.Contains(changed, t) })
	var unchanged []string
	for _, target := range e.Targets {
		before := e.Existing(r.Declaration, target)
		switch {
		case !slices.Contains(changed, target):
			unchanged = append(unchanged, r.whyUnchanged(printable.Quote(target), before, len(out.Sandboxes) > 0))
		case r.Remove && !r.NoSave && !r.Only:
			out.Notes = append(out.Notes, r.stillGranted(e, target)...)
		case target == r.Home:
			out.Notes = append(out.Notes, "Your real home replaces the private one; known credential stores in it stay hidden.")
		}
	}
	if len(out.Targets) == 0 && err == nil {
		out.Sandboxes = []control.Reach{}
		return unchangedError(strings.Join(unchanged, "; "))
	}
	if err == nil {
		out.Notes = append(out.Notes, unchanged...)
	}
	return err
}

func (r *request) whyUnchanged(target string, before *policy.Rule, running bool) string {
	switch {
	case r.NoSave && !running:
		return "no sandbox is running here to take " + target + "; leave out --no-save to change later ones"
	case r.Remove && before != nil:
		return target + " is granted by " + before.Source + "; remove it there"
	case r.Remove:
		return target + " is not granted, so there is nothing to remove"
	case before != nil:
		return target + " is already granted (" + before.Source + ")"
	default:
		return target + " is already granted"
	}
}

// stillGranted warns if a file that usher does not write will grant it again.
func (r *request) stillGranted(e resolve.Edit, target string) []string {
	now, err := resolve.DeclareSettings(r.Location)
	if err != nil {
		return []string{"The settings cannot be read: " + err.Error()}
	}
	if rule := e.Existing(now, target); rule != nil {
		return []string{"New sandboxes still get " + printable.Quote(target) + " from " + rule.Source + "; remove it there."}
	}
	return nil
}

func (o Outcome) describe(target string) string {
	ports, _ := policy.ParsePortTarget(target) // it matters only for a port
	target = printable.Quote(target)
	switch {
	case o.Kind == policy.Port && o.Remove:
		return "Closed " + ports.Describe()
	case o.Remove:
		return "Removed " + target
	case o.Kind == policy.Port && ports.Direction == policy.Publish:
		return "Published " + ports.Describe()
	case o.Kind == policy.Port:
		return "Forwarded " + ports.Describe()
	case o.Kind == policy.Host:
		return "Allowed " + target
	case o.Kind == policy.Read:
		return "Added " + target + " for reading"
	default:
		return "Added " + target
	}
}
