package environment

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
)

// A Source says where an environment came from, and so how far it is trusted.
type Source int

// The sources. The guard judges all but FromOperator.
const (
	FromServer      Source = iota // declared just now
	FromDaemon                    // recorded by usher's daemon, which admitted its MCP entries then
	FromOtherDaemon               // in a record that usher took over
	FromOperator
)

// A Declaration is a parsed environment, with what decides how it is read.
type Declaration struct {
	Environment *Environment
	Source      Source
	Adapter     string
	// Workspace is a default workspace that another daemon chose. It may have
	// come from a server, so it is judged as if the environment named it.
	Workspace string
}

// A Launch is a declaration that has been judged and completed. All of a turn's
// jail and arguments come from this one value.
type Launch struct {
	Environment *Environment // never nil
	Confinement Confinement
	Paths       Paths
	Layer       policy.Layer
}

// Admit takes a declaration through every stage. It runs before each turn, as
// links and settings change. If the guard refuses, the error is the first Refusal.
func (g Guard) Admit(d Declaration) (Launch, error) {
	verdict := g.Judge(d)
	e := d.Complete()
	confinement, err := e.Confinement()
	switch {
	case err != nil:
	case len(verdict.Refusals) > 0:
		err = verdict.Refusals[0]
	case d.Source == FromOperator:
		verdict.Paths, err = e.Locate(g.Machine)
	}
	if err != nil {
		return Launch{}, err
	}
	return Launch{e, confinement, verdict.Paths, e.Layer(verdict.Paths, d.Source != FromOperator)}, nil
}

// Judge is the first stage of Admit, for a caller that starts nothing yet.
func (g Guard) Judge(d Declaration) Verdict {
	if d.Source == FromOperator {
		return Verdict{}
	}
	// Neither the adapter nor the model grants anything. They are left out, so
	// that an approval outlasts a change of either.
	e := Baseline(d.Environment, "", d.Source != FromOtherDaemon)
	e.Model, e.Effort = "", ""
	if d.Workspace != g.Machine.Workspace {
		e.Workspace.Path = cmp.Or(e.Workspace.Path, d.Workspace)
	}
	v := g.Audit(e)
	if d.Source == FromDaemon {
		v.Refusals = slices.DeleteFunc(v.Refusals, func(r Refusal) bool { return strings.HasPrefix(r.Field, "mcp[") })
	}
	if d.Source == FromOtherDaemon && d.Unconfined() && !g.approves(v.Digest) {
		v.refuse(NoSandbox, "sandbox", "it would run unconfined, and another program wrote its record")
	}
	within := func(dir string) bool { return policy.Within(v.Paths.Workspace, g.Machine.Find(dir).Path) }
	if slices.ContainsFunc(g.UsherDirs, within) && !within(cmp.Or(d.Workspace, g.Machine.Workspace)) {
		v.refuse(BadShape, fieldWorkspace, "it lies among usher's own files, or in another seat's workspace")
		v.Digest = ""
	}
	return v
}

// Complete returns the environment that the seat runs under, which is never
// nil. The baseline holds even if the record was saved without it.
func (d Declaration) Complete() *Environment {
	e := Baseline(d.Environment, d.Adapter, d.Source == FromServer || d.Source == FromDaemon).shallow()
	// The stub has no baseline, but only its operator can leave it unconfined.
	if d.Adapter == stub && d.Source != FromOperator && !e.DeclaresSandbox() {
		e.Sandbox.Mode = ModeWorkspace
	}
	return e
}

// Unconfined reports whether the seat would run with no jail. One whose sandbox
// keys are refused does not run at all.
func (d Declaration) Unconfined() bool {
	confinement, err := d.Complete().Confinement()
	return err == nil && !confinement.Confined
}

// DeclaresSandbox reports whether the environment asks for a jail.
func (e *Environment) DeclaresSandbox() bool {
	return e != nil && (e.Sandbox.Trust != "" || e.Sandbox.Mode != "" && e.Sandbox.Mode != ModeNone)
}
