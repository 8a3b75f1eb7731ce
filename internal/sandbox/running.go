package sandbox

import (
	"fmt"
	"slices"
	"time"

	"github.com/usher/usher/internal/policy"
)

// A Question asks about one access.
type Question struct {
	Access string // "read", "write" or "net"
	Target string
}

// An Answer is a decision, and whose it is.
type Answer struct {
	policy.Decision
	Sandbox string   `json:"sandbox,omitempty"` // "" for the next launch
	Notes   []string `json:"notes,omitempty"`
}

// An inspection is what a running sandbox says of itself.
type inspection struct {
	Started  time.Time
	Report   Report
	Decision policy.Decision
}

// inspect first catches up with the settings and the files, so that the answer
// does not depend on when the watcher last looked.
func (s *Sandbox) inspect(q Question) (in inspection, err error) {
	var awaiting []policy.Rule
	if s.Confined() {
		awaiting = s.watcher.catchUp(true)
	}
	in.Started = s.started
	switch q.Access {
	case "":
		in.Report = s.Report()
		in.Report.Rules = append(in.Report.Rules, awaiting...)
	case "net":
		in.Decision, err = s.WhyNet(q.Target)
	default:
		in.Decision = s.WhyPath(q.Access == "write", q.Target)
	}
	return in, err
}

type inspected struct {
	inspection
	name string
	err  error
}

// inspectAll asks the running sandboxes that the options name, newest first.
// The notes name those that did not answer.
func inspectAll(opts Options, q Question) (found []inspected, notes []string, err error) {
	s, err := findSite(opts)
	if err != nil {
		return nil, nil, err
	}
	all, err := addresses(s.dirs)
	all = slices.DeleteFunc(all, func(a address) bool {
		return opts.Name == "" && a.scope != s.scope() || opts.Name != "" && a.name != opts.Name
	})
	for _, in := range askAll(all, controlRequest{Inspect: &q}, func(a address, reply controlReply, err error) inspected {
		return inspected{reply.Inspection, a.name, err}
	}) {
		if in.err == nil {
			found = append(found, in)
		} else {
			notes = append(notes, fmt.Sprintf("sandbox %s may differ, and could not be asked: %v", in.name, in.err))
		}
	}
	slices.SortFunc(found, func(a, b inspected) int { return b.Started.Compare(a.Started) })
	return found, notes, err
}

// ExplainRunning reports the policy in force in the newest sandbox that the
// options name. With none running, it is Explain.
func ExplainRunning(opts Options) (Report, error) {
	running, notes, err := inspectAll(opts, Question{})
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
			notes = append(notes, "sandbox "+other.name+" runs here under another policy; see usher explain --name "+other.name)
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
	running, notes, err := inspectAll(opts, q)
	if len(running) == 0 && unresolved != nil {
		return Answer{}, unresolved
	} else if len(running) == 0 || err != nil {
		return Answer{Decision: next.Decision, Notes: notes}, err
	}
	first := running[max(0, slices.IndexFunc(running, func(in inspected) bool { return in.Decision.Allowed }))]
	for _, other := range running {
		if other.Decision.Allowed != first.Decision.Allowed {
			notes = append(notes, "it is denied in sandbox "+other.name+": "+other.Decision.Reason)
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
	return Answer{first.Decision, first.name, notes}, nil
}

// Why decides one access under the policy that Open would enforce.
func Why(opts Options, q Question) (answer Answer, err error) {
	if q.Access == "net" {
		answer.Decision, err = WhyNet(opts, q.Target)
	} else {
		answer.Decision, err = WhyPath(opts, q.Access == "write", q.Target)
	}
	return answer, err
}
