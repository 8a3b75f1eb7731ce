package verify

import (
	"slices"
	"time"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Verdict is what was declared or observed.
type Verdict string

// The verdicts. Their names appear in JSON output.
const (
	Allowed Verdict = "allowed"
	Denied  Verdict = "denied"
)

func verdict(allowed bool) Verdict {
	if allowed {
		return Allowed
	}
	return Denied
}

// A Report is the matrix of declared against observed.
type Report struct {
	Version     int          `json:"version"`
	OK          bool         `json:"ok"`
	Workspace   string       `json:"workspace"`
	Backend     string       `json:"backend"`
	Digest      string       `json:"digest"`
	FrontEnds   []string     `json:"hosts"`
	Probes      int          `json:"probes"` // how many were made, in all front ends
	Rows        []Row        `json:"rows"`
	Differences []Difference `json:"differences"`
	Failures    []Failure    `json:"failures"`
	Untried     []Untried    `json:"untried"`

	dirs dirs.Dirs
	took time.Duration
}

// A Row is one action on targets that the policy treats alike.
type Row struct {
	Action   string      `json:"action"`
	Targets  []string    `json:"targets"`
	Kind     policy.Kind `json:"kind,omitempty"`
	Source   string      `json:"source"`
	Declared Verdict     `json:"declared"`
	// FrontEnds has an entry for each front end that the row was tried through.
	FrontEnds map[string]Cell `json:"hosts"`
}

// A Cell is a row's outcome in one front end. If its targets differ, it is that of
// the first one to go wrong.
type Cell struct {
	Declared Verdict `json:"declared"` // the row's, except for a seat
	Observed Verdict `json:"observed"`
}

// A Difference is a rule that does not hold in a front end.
type Difference struct {
	FrontEnd string `json:"host"`
	Action   string `json:"action"`
	Target   string `json:"target"`
	Source   string `json:"source"`
	Cell
}

// A Failure is a front end that could not be tried to the end.
type Failure struct {
	FrontEnd string `json:"host"`
	Error    string `json:"error"`
}

// An Untried is a rule that no probe speaks for.
type Untried struct {
	Kind    policy.Kind `json:"kind"`
	Target  string      `json:"target"`
	Source  string      `json:"source"`
	Reason  string      `json:"reason"`
	builtin bool
}

func newReport(d dirs.Dirs, p *sandbox.Preview, pl *plan, trials []*trial, took time.Duration) *Report {
	r := &Report{
		Version: 1, Workspace: p.Report.Workspace, Backend: p.Report.Backend, Digest: p.Report.Digest,
		Differences: []Difference{}, Failures: []Failure{}, Untried: append([]Untried{}, pl.untried...), dirs: d, took: took,
	}
	for _, t := range trials {
		if r.FrontEnds = append(r.FrontEnds, t.frontEnd.Name); t.err != nil {
			r.Failures = append(r.Failures, Failure{t.frontEnd.Name, t.err.Error()})
		}
	}
	for _, c := range pl.checks {
		row := Row{c.verb, c.targets, c.kind, c.source, verdict(c.declared), make(map[string]Cell)}
		for _, t := range trials {
			for i, pr := range c.probes {
				if observed, tried := t.observed[pr]; tried {
					r.record(row, t.frontEnd.Name, c.targets[i], pl.declares(t.preview, pr), observed)
				}
			}
		}
		r.Rows = append(r.Rows, row)
	}
	r.addSteps(p, trials)
	r.OK = len(r.Differences)+len(r.Failures) == 0
	return r
}

func (r *Report) addSteps(p *sandbox.Preview, trials []*trial) {
	if !slices.ContainsFunc(trials, func(t *trial) bool { return len(t.steps) > 0 || t.err != nil }) {
		r.Untried = append(r.Untried, Untried{Kind: policy.Write, Target: "a live add-dir", Source: "verify", Reason: "a rule covers TMPDIR; set it to another directory"})
		return
	}
	for _, tools := range []bool{false, true} {
		for _, when := range []string{before, granted, removed} {
			row := Row{string(liveAction(p)), []string{"a directory, " + when}, "", "live: commands", verdict(when == granted), make(map[string]Cell)}
			if tools {
				row.Source = "live: file tools"
			}
			for _, t := range trials {
				if observed, tried := t.steps[step{when, tools}]; tried {
					r.record(row, t.frontEnd.Name, row.Targets[0], when == granted, observed)
				}
			}
			r.Rows = append(r.Rows, row)
		}
	}
}

func (r *Report) record(row Row, frontEnd, target string, declared, observed bool) {
	r.Probes++
	cell := Cell{verdict(declared), verdict(observed)}
	if declared != observed {
		r.Differences = append(r.Differences, Difference{frontEnd, row.Action, target, row.Source, cell})
	}
	// A difference shows first, and then a policy of the front end's own.
	if old, has := row.FrontEnds[frontEnd]; !has || old.Declared == old.Observed && (declared != observed || cell.Declared != row.Declared) {
		row.FrontEnds[frontEnd] = cell
	}
}
