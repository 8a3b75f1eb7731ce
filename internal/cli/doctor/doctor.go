// Package doctor examines what this machine can enforce, and says how to fix
// what it cannot. It applies no fix itself.
package doctor

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/jail/platform"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/packaging/apparmor"
)

// A Status says how much a finding matters.
type Status string

// The statuses. Their names appear in JSON output.
const (
	OK      Status = "ok"
	Info    Status = "info"    // something optional is absent
	Warning Status = "warning" // usher confines, but this should be fixed
	Failed  Status = "failed"  // a launch here would be refused, or not confined
)

// A Finding is the result of one check.
type Finding struct {
	Area   string        `json:"area"` // system, backends, limits, agents, settings or state
	Name   string        `json:"name"`
	Status Status        `json:"status"`
	Detail string        `json:"detail"`
	Fix    string        `json:"fix,omitempty"`
	Gaps   []sandbox.Gap `json:"gaps,omitempty"` // what a backend declares that it lacks
}

// A Report is all the findings.
type Report struct {
	Version  int       `json:"version"`
	OK       bool      `json:"ok"`                // nothing failed
	Backend  string    `json:"backend,omitempty"` // the one that a launch here would use
	Findings []Finding `json:"findings"`
	// AppArmorProfile is set when a fix is to install it.
	AppArmorProfile string `json:"apparmorProfile,omitempty"`
}

type examination struct {
	Report
	machine platform.Machine
	env     dirs.Environ
	dirs    dirs.Dirs
	area    string
}

func (e *examination) add(name string, status Status, detail, fix string) {
	e.Findings = append(e.Findings, Finding{Area: e.area, Name: name, Status: status, Detail: detail, Fix: fix})
}

// Examine runs every check, for a launch in the current directory.
func Examine(ctx context.Context, machine platform.Machine) Report {
	e := &examination{Report: Report{Version: 1}, machine: machine, env: machine.Env}
	run := func(area string, check func()) {
		e.area = area
		check()
	}
	run("system", e.system)
	run("backends", e.backends)
	run("limits", e.limits)
	var err error
	if e.dirs, err = dirs.Find(e.env); err != nil {
		run("state", func() { e.add("home", Failed, err.Error(), "") })
	} else {
		run("agents", func() { e.agents(ctx) })
		run("settings", e.settings)
		run("state", e.state)
	}
	e.OK = !slices.ContainsFunc(e.Findings, func(f Finding) bool { return f.Status == Failed })
	return e.Report
}

// AppArmorProfile returns the profile for this copy of usher.
func AppArmorProfile() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", err
	}
	return apparmor.Profile(self)
}
