package sandbox

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/printable"
)

// An Outcome says what a Change did.
type Outcome struct {
	Kind      policy.Kind `json:"kind"`
	Remove    bool        `json:"remove"`
	Targets   []string    `json:"targets"`         // those for which something changed
	File      string      `json:"saved,omitempty"` // where that was saved
	Sandboxes []Reach     `json:"sandboxes"`
	Notes     []string    `json:"notes,omitempty"`
}

// An Effect says when a change holds in a running sandbox.
type Effect string

// The effects. Their names appear in JSON output.
const (
	Now         Effect = "now"
	NextCommand Effect = "next-command" // the backend cannot reach running ones
	OnResume    Effect = "on-resume"    // its usher is suspended
	NotConfined Effect = "unconfined"
	Failed      Effect = "failed"
	ended       Effect = "ended"
)

// A Reach says what a change did in one running sandbox.
type Reach struct {
	Name    string   `json:"name"`
	Effect  Effect   `json:"effect"`
	Changed []string `json:"changed,omitempty"`
	Error   string   `json:"error,omitempty"`
	Kept    []string `json:"kept,omitempty"` // what was removed, and running commands still have
	Holders []Holder `json:"holders,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

func (o *Outcome) add(reached ...Reach) {
	o.Sandboxes = append(o.Sandboxes, slices.DeleteFunc(reached, func(r Reach) bool { return r.Effect == ended })...)
}

// shortfall returns an error for each sandbox that lacks a grant through a
// failure, or that keeps what was removed.
func (o Outcome) shortfall() error {
	var errs []error
	for _, reach := range o.Sandboxes {
		switch {
		case reach.Effect == Failed:
			errs = append(errs, fmt.Errorf("sandbox %s was not changed: %s", reach.Name, reach.Error))
		case reach.Effect == OnResume && o.Remove:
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
		case Now:
			add("In force now in sandbox %s.", reach.Name)
		case NextCommand:
			add("Sandbox %s has it from its next command; those already running keep the access they had.", reach.Name)
		case OnResume:
			add("Sandbox %s is suspended, and takes the change when you resume it.", reach.Name)
		case NotConfined:
			add("Nothing is confined in sandbox %s, so it makes no difference there.", reach.Name)
		case Failed, ended:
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
