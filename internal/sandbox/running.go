package sandbox

import (
	"fmt"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/resolve"
)

// An Answer is a decision, and whose it is.
type Answer struct {
	policy.Decision
	Sandbox string   `json:"sandbox,omitempty"` // "" for the next launch
	Notes   []string `json:"notes,omitempty"`
}

// askRunning asks the running sandboxes that the options name, newest first.
// The notes name those that did not answer.
func askRunning(opts Options, q Question) (found []control.Answer, notes []string, err error) {
	l, err := resolve.Locate(opts)
	if err != nil {
		return nil, nil, err
	}
	all, err := control.List(l.Dirs)
	all = slices.DeleteFunc(all, func(a control.Address) bool {
		return opts.Name == "" && a.Scope != control.Scope(l) || opts.Name != "" && a.Name != opts.Name
	})
	for _, a := range control.AskAll(all, control.Request{Inspect: &q}) {
		if a.Failure == nil {
			found = append(found, a)
		} else {
			notes = append(notes, fmt.Sprintf("sandbox %s may differ, and could not be asked: %v", a.Name, a.Failure))
		}
	}
	slices.SortFunc(found, func(a, b control.Answer) int { return b.Info.Started.Compare(a.Info.Started) })
	return found, notes, err
}

// ExplainRunning reports the policy in force in the newest sandbox that the
// options name. With none running, it is Explain.
func ExplainRunning(opts Options) (Report, error) {
	running, notes, err := askRunning(opts, Question{})
	if err != nil {
		return Report{}, err
	}
	var report Report
	if len(running) == 0 {
		report, err = Explain(opts)
	} else {
		report = running[0].Report
		report.Private, report.Notes = append([]string{}, report.Private...), append([]policy.Note{}, report.Notes...)
	}
	for _, other := range running {
		if other.Report.Digest != report.Digest || other.Report.Confined != report.Confined {
			notes = append(notes, "sandbox "+other.Name+" runs here under another policy; see usher explain --name "+other.Name)
		}
	}
	for _, note := range notes {
		report.Notes = append(report.Notes, policy.Note{Level: policy.Warning, Source: "running", Message: note})
	}
	return report, err
}

// WhyRunning decides one access for the sandboxes that the options name, or
// for the next launch if none runs. It is denied only if all of them deny it.
func WhyRunning(opts Options, q Question) (Answer, error) {
	next, unresolved := Why(opts, q)
	running, notes, err := askRunning(opts, q)
	if len(running) == 0 && unresolved != nil {
		return Answer{}, unresolved
	} else if len(running) == 0 || err != nil {
		return Answer{Decision: next.Decision, Notes: notes}, err
	}
	first := running[max(0, slices.IndexFunc(running, func(a control.Answer) bool { return a.Decision.Allowed }))]
	for _, other := range running {
		if other.Decision.Allowed != first.Decision.Allowed {
			notes = append(notes, "it is denied in sandbox "+other.Name+": "+other.Decision.Reason)
		}
	}
	switch {
	case unresolved != nil:
		notes = append(notes, "a new launch would fail: "+unresolved.Error())
	case next.Allowed && !first.Decision.Allowed:
		notes = append(notes, "a new launch would allow it: "+next.Reason)
	case !next.Allowed && first.Decision.Allowed:
		notes = append(notes, "a new launch would deny it: "+next.Reason)
	}
	return Answer{first.Decision, first.Name, notes}, nil
}
