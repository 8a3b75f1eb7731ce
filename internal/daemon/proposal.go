package daemon

import (
	"cmp"
	"fmt"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/commonly"
	"github.com/usher/usher/internal/environment"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/settings"
)

// A proposal is what a row would make of a seat, and the guard's answer.
type proposal struct {
	next     *seat.Seat // nil if the row could not be read
	declared *environment.Environment
	verdict  environment.Verdict
}

// propose changes nothing, on this machine or on the server.
func propose(site seat.Site, current *seat.Seat, row commonly.Row, allow settings.Daemon) (proposal, error) {
	var p proposal
	declared, err := environment.ParseStored(row.Environment)
	if err != nil {
		return p.malformed(err), nil
	}
	p.declared = declared
	runtime := *cmp.Or(row.Runtime, new(commonly.Runtime))
	next := *current
	if next.Adapter, err = adapterFor(site, current, runtime); err != nil {
		return p.malformedAt("runtime.adapter", err), nil
	}
	e, replaces := merge(current, declared)
	if declared != nil {
		runtime.Model, runtime.Effort = cmp.Or(declared.Model, runtime.Model), cmp.Or(declared.Effort, runtime.Effort)
	}
	if e, err = e.WithModel(runtime.Model, runtime.Effort); err != nil {
		return p.malformed(err), nil
	}
	// The operator chose no sandbox for the stub, not for an agent with a shell.
	leavesStub := current.Adapter == seat.Stub && next.Adapter != seat.Stub
	p.next = next.WithEnvironment(e, replaces || leavesStub || current.Derived())
	switch {
	case replaces || current.Inherited():
		p.verdict, err = site.Audit(current, p.next, allow)
	default:
		p.verdict, err = site.Recheck(p.next, allow)
	}
	return p, err
}

func (p proposal) malformed(err error) proposal {
	p.verdict.Refusals = environment.Malformed(err)
	return p
}

func (p proposal) malformedAt(field string, err error) proposal {
	return p.malformed(environment.Problems{{Field: field, Message: err.Error()}})
}

// adapterFor never settles for another adapter than the one that a row names.
func adapterFor(site seat.Site, current *seat.Seat, runtime commonly.Runtime) (string, error) {
	name := runtime.Adapter
	if name == "" && current.Adapter != "" {
		return current.Adapter, nil
	}
	for _, known := range agent.Names() {
		if adapter, err := site.Adapter(known); err == nil && adapter.RuntimeType == runtime.RuntimeType {
			name = cmp.Or(name, known)
		}
	}
	adapter, err := site.Adapter(name)
	if err != nil {
		return "", err
	}
	return adapter.Name, nil
}

// merge returns the environment to start from, and whether it is the server's.
func merge(current *seat.Seat, declared *environment.Environment) (e *environment.Environment, replaces bool) {
	if declared == nil {
		return current.Environment, false
	}
	onlyModel := declared.Equal(&environment.Environment{Version: declared.Version, Model: declared.Model, Effort: declared.Effort})
	if onlyModel && !current.Derived() {
		return current.Environment, false
	}
	// Servers never hear of a provider. Dropping it would send the seat's
	// traffic to a model service that the operator did not choose.
	own := current.Operator()
	if current.Notes.TakenOver { // the guard judges this one
		own = current.Environment
	}
	if own != nil && own.Provider != nil && declared.Provider == nil {
		declared = new(*declared)
		declared.Provider, declared.Model = own.Provider, cmp.Or(declared.Model, own.Model)
	}
	return declared, true
}

// differs reports whether the record has to be written.
func (p proposal) differs(current *seat.Seat) bool {
	recorded := current.Environment
	if p.next.Inherited() { // it gets the baseline at each launch, and stays as it is
		recorded = environment.Baseline(recorded, current.Adapter, false)
	}
	return p.next.Adapter != current.Adapter || !p.next.Environment.Equal(recorded)
}

// refusals returns the guard's, bounded for a heartbeat.
func (p proposal) refusals() []commonly.Refusal {
	const most = 20
	var all []commonly.Refusal
	for i, r := range p.verdict.Refusals {
		if i == most {
			more := fmt.Sprintf("%d more items were refused", len(p.verdict.Refusals)-most)
			return append(all, commonly.Refusal{Item: "environment", Reason: more, Approvable: p.verdict.Digest != ""})
		}
		all = append(all, commonly.Refusal{Item: commonly.Line(cmp.Or(r.Field, "environment")), Reason: commonly.Line(r.Message), Approvable: r.Approvable()})
	}
	return all
}
