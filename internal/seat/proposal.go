package seat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/printable"
)

// AdapterItem is what a refusal names when this machine lacks the row's adapter.
const AdapterItem = "runtime.adapter"

// A Proposal is what a seat would become, with the guard's verdict on that.
type Proposal struct {
	Current  *Seat
	Next     *Seat                 // nil if the row could not be read
	Declared *commonly.Confinement // what the row asks for, in short
	environment.Verdict
}

// Propose parses a server's row, applies it to a seat and judges the result.
// It changes nothing, on this machine or on the server.
func (site Site) Propose(current *Seat, row commonly.Row) (Proposal, error) {
	p := Proposal{Current: current}
	declared, err := environment.ParseStored(row.Environment)
	if err != nil {
		return p.malformed(err), nil
	}
	runtime := *cmp.Or(row.Runtime, new(commonly.Runtime))
	if declared != nil {
		p.Declared = truncate(declared.Summary())
		runtime.Model, runtime.Effort = cmp.Or(declared.Model, runtime.Model), cmp.Or(declared.Effort, runtime.Effort)
	}
	next := *current
	if next.Adapter, err = site.adapterFor(current, runtime); err != nil {
		return p.malformed(environment.Problems{{Field: AdapterItem, Message: err.Error()}}), nil //nolint:nilerr // the proposal carries it
	}
	e, replaces := merge(current, declared)
	if e, err = e.WithModel(runtime.Model, runtime.Effort); err != nil {
		return p.malformed(err), nil
	}
	// The operator chose no sandbox for the stub, not for an agent with a shell.
	leavesStub := current.Adapter == Stub && next.Adapter != Stub
	p.Next = next.WithEnvironment(e, replaces || leavesStub || current.Derived())
	d := p.Next.declaration()
	if (replaces || current.Inherited()) && !p.Next.Inherited() {
		d.Source = environment.FromServer // no guard has seen its MCP entries
	}
	if p, err = site.judge(p, d); err != nil || len(p.Refusals) == 0 {
		return p, err
	}
	return site.admitIfNarrower(p)
}

// admitIfNarrower extends the approval of the declaration in force to one that
// asks for less. Refusing that would keep the wider one running.
func (site Site) admitIfNarrower(p Proposal) (Proposal, error) {
	if p.Digest == "" || p.Current.Environment == nil || !p.Current.Derived() {
		return p, nil
	}
	wide, err := site.Recheck(p.Current)
	if err != nil || len(wide.Refusals) > 0 || !p.located().Narrows(wide.located()) {
		return p, err
	}
	approved, err := site.approvals(p.Current.Key)
	approval := wide.Digest
	if n := p.Current.Notes.Narrowed; n != nil && slices.Contains(n.Digests, wide.Digest) {
		approval = n.Approval
	}
	if slices.Contains(approved.Digests, approval) {
		p.Refusals, p.Next.Notes.Narrowed = nil, &Narrowing{approval, []string{wide.Digest, p.Digest}}
	}
	return p, err
}

func (p Proposal) located() environment.Located {
	return environment.Located{Environment: p.Next.declaration().Complete(), Paths: p.Paths}
}

// Recheck judges the record that a seat has, as its next turn would.
func (site Site) Recheck(s *Seat) (Proposal, error) {
	return site.judge(Proposal{Current: s, Next: s}, s.declaration())
}

func (site Site) judge(p Proposal, d environment.Declaration) (Proposal, error) {
	guard, err := site.guard(p.Current, d)
	if err == nil {
		p.Verdict = guard.Judge(d)
	}
	return p, err
}

func (p Proposal) malformed(err error) Proposal {
	p.Refusals = environment.Malformed(err)
	return p
}

// adapterFor never settles for another adapter than the one that a row names.
func (site Site) adapterFor(current *Seat, runtime commonly.Runtime) (string, error) {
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
func merge(current *Seat, declared *environment.Environment) (e *environment.Environment, replaces bool) {
	if declared == nil && !current.holdsServersDeclaration() {
		return current.Environment, false
	}
	declared = cmp.Or(declared, new(environment.Environment)) // what the server withdraws must go
	onlyModel := declared.Equal(&environment.Environment{Version: declared.Version, Model: declared.Model, Effort: declared.Effort})
	if onlyModel && !current.Derived() {
		return current.Environment, false
	}
	// Servers never hear of a provider. Dropping it would send the seat's
	// traffic to a model service that the operator did not choose.
	own := current.Operator()
	if current.Notes.TakenOver {
		own = current.Environment // the guard judges this provider
	}
	if own != nil && own.Provider != nil && declared.Provider == nil {
		declared = new(*declared)
		declared.Provider, declared.Model = own.Provider, cmp.Or(declared.Model, own.Model)
	}
	return declared, true
}

// holdsServersDeclaration is false for an environment that the daemon only completed.
func (s *Seat) holdsServersDeclaration() bool {
	if s.Environment == nil || !s.Derived() || s.Notes.Operator == nil {
		return s.Environment != nil && s.Derived()
	}
	own := *environment.Baseline(s.Notes.Operator, s.Adapter, true)
	own.Model, own.Effort = s.Environment.Model, s.Environment.Effort
	return !own.Equal(s.Environment)
}

// ChangesRecord reports whether the record has to be written.
func (p Proposal) ChangesRecord() bool {
	recorded := p.Current.Environment
	if p.Next.Inherited() { // the baseline alone is no reason to rewrite it
		recorded = environment.Baseline(recorded, p.Current.Adapter, false)
	}
	return p.Next.Adapter != p.Current.Adapter || !p.Next.Environment.Equal(recorded)
}

// BriefRefusals returns the refusals, bounded for a heartbeat.
func (p Proposal) BriefRefusals() []commonly.Refusal {
	var all []commonly.Refusal
	for _, r := range p.Refusals[:min(len(p.Refusals), heartbeatItems)] {
		all = append(all, commonly.Refusal{Item: printable.Line(cmp.Or(r.Field, "environment")), Reason: printable.Line(r.Message), Approvable: r.Approvable()})
	}
	if more := len(p.Refusals) - heartbeatItems; more > 0 {
		all = append(all, commonly.Refusal{Item: "environment", Reason: fmt.Sprintf("%d more items were refused", more), Approvable: p.Digest != ""})
	}
	return all
}

// Changes returns the proposed environment line by line, with - and + before
// what would go and come. Nothing in it can drive a terminal or hide.
func (p Proposal) Changes() []string {
	before, after := flatten(p.Current.Environment), flatten(p.Next.Environment)
	var lines []string
	for _, line := range before {
		if !slices.Contains(after, line) {
			lines = append(lines, "- "+line)
		}
	}
	for _, line := range after {
		if slices.Contains(before, line) {
			lines = append(lines, "  "+line)
		} else {
			lines = append(lines, "+ "+line)
		}
	}
	return lines
}

// flatten gives a line for each top-level key and each MCP server.
func flatten(e *environment.Environment) []string {
	if e == nil {
		return nil
	}
	var lines []string
	rest := *e
	rest.MCP = nil
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(rest.JSON(), &fields) // an environment is an object
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		lines = append(lines, key+": "+visible(fields[key]))
	}
	for _, server := range e.MCP {
		data, _ := json.Marshal(server) // it came from JSON
		lines = append(lines, "mcp: "+visible(data))
	}
	return lines
}

func visible(data []byte) string {
	var text strings.Builder
	for _, r := range strings.NewReplacer(`\\`, `\\`, `\u0026`, "&", `\u003c`, "<", `\u003e`, ">").Replace(string(data)) {
		if unicode.IsPrint(r) {
			text.WriteRune(r)
		} else {
			fmt.Fprintf(&text, `\u%04x`, r)
		}
	}
	return text.String()
}
