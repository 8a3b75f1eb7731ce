package grant

import (
	"errors"
	"fmt"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/control"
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

// String returns the reply for a person, with no final newline. It is "" when
// nothing happened.
func (o Outcome) String() string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	verb := "Added"
	if o.Remove {
		verb = "Removed"
	} else if o.Kind == policy.Host {
		verb = "Allowed"
	}
	for _, target := range o.Targets {
		add("%s %s", verb, printable.Quote(target))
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
