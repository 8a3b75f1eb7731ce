package grant

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/printable"
)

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
		before := r.GrantOf(r.Kind, target)
		switch {
		case !slices.Contains(changed, target):
			unchanged = append(unchanged, r.whyUnchanged(printable.Quote(target), before, len(out.Sandboxes) > 0))
		case r.Remove && !r.NoSave && !r.Only:
			out.Notes = append(out.Notes, r.stillGranted(target)...)
		case target == r.Home:
			out.Notes = append(out.Notes, "Your real home replaces the private one; known credential stores in it stay hidden.")
		}
	}
	if len(out.Targets) == 0 && err == nil {
		out.Sandboxes = []control.Reach{}
		return errors.New(strings.Join(unchanged, "; "))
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
func (r *request) stillGranted(target string) []string {
	now, err := resolve.DeclareSettings(r.Location)
	if err != nil {
		return []string{"The settings cannot be read: " + err.Error()}
	}
	if rule := now.GrantOf(r.Kind, target); rule != nil {
		return []string{"New sandboxes still get " + printable.Quote(target) + " from " + rule.Source + "; remove it there."}
	}
	return nil
}
