package environment

import (
	"cmp"
	"fmt"
	"slices"
)

const stub = "stub"

// Baseline returns the environment to record for a seat. Every agent gets the
// shipped entry unless one has its name. An environment that is derived, which
// is any that the operator did not write, also gets public trust unless it
// confines already. The stub adapter runs no agent, and gets nothing.
func Baseline(e *Environment, adapter string, derived bool) *Environment {
	if adapter == stub {
		return e
	}
	e = e.shallow()
	if !slices.ContainsFunc(e.MCP, func(s Server) bool { return s.Name == ShippedName }) {
		e.MCP = slices.Concat(e.MCP, []Server{Shipped()})
	}
	if derived {
		e.Sandbox = e.Sandbox.confined()
	}
	return e
}

// confined stores no mode, so that the record suits any system.
func (s Sandbox) confined() Sandbox {
	if s.Mode == ModeNone {
		s.Mode = ""
	}
	if s.Mode == "" || s.Trust != "" {
		s.Trust = TrustPublic
	}
	return s
}

// WithModel returns the environment with this model and effort. An empty one
// keeps what was there, and if both are empty nothing is invented.
func (e *Environment) WithModel(model, effort string) (*Environment, error) {
	var problems Problems
	if err := checkModel(model); err != nil && model != "" {
		problems = append(problems, Problem{Field: "model", Message: err.Error()})
	}
	if err := checkEffort(effort); err != nil && effort != "" {
		problems = append(problems, Problem{Field: "effort", Message: err.Error()})
	}
	if problems != nil {
		return nil, problems
	}
	if model != "" || effort != "" {
		e = e.shallow()
		e.Model, e.Effort = cmp.Or(model, e.Model), cmp.Or(effort, e.Effort)
	}
	return e, nil
}

// A Confinement is what the sandbox keys come to.
type Confinement struct {
	Confined bool   `json:"confined"`
	Floor    bool   `json:"floor"`             // no shell, write or web tool, settings or hooks
	Access   Mode   `json:"access,omitempty"`  // ModeWorkspace or ModeReadOnly, if confined
	Backend  string `json:"backend,omitempty"` // empty means this system's own
}

// Confinement resolves the sandbox keys. It refuses a declaration that asks
// for confinement and would not get it.
func (e *Environment) Confinement() (Confinement, error) {
	s := e.shallow().Sandbox
	c := Confinement{Confined: true, Floor: s.Trust != "", Access: ModeWorkspace}
	switch s.Mode {
	case ModeWorkspace:
	case ModeReadOnly:
		c.Access = ModeReadOnly
	case ModeBwrap:
		c.Backend = string(ModeBwrap)
	case ModeNone, "":
		if s.Trust != "" && s.Mode == "" {
			break
		}
		if s.Trust != "" {
			return Confinement{}, fmt.Errorf("trust %q needs a jail and mode %q asks for none; remove the mode", s.Trust, s.Mode)
		}
		if s.Network.Policy == Restricted || len(s.Network.AllowHosts)+len(s.Filesystem.ReadOutside)+len(s.Filesystem.WriteOutside) > 0 {
			return Confinement{}, fmt.Errorf("network and filesystem rules hold only in a jail; set sandbox.mode to %q", ModeWorkspace)
		}
		if e.HasRepository() || len(e.shallow().Secrets)+len(s.Network.AllowRegistries) > 0 {
			return Confinement{}, fmt.Errorf("a repository, secrets and registries need a jail; set sandbox.mode to %q", ModeWorkspace)
		}
		return Confinement{}, nil
	default:
		return Confinement{}, fmt.Errorf("usher does not implement mode %s; set sandbox.mode to %q, %q or %q", quote(string(s.Mode)), ModeWorkspace, ModeReadOnly, ModeBwrap)
	}
	return c, nil
}
