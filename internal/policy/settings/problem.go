package settings

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// Error is the level of a Problem that stops a launch.
const Error policy.Level = "error"

// The most problems that are kept for a file, and listed in an error.
const (
	maxProblems = 200
	maxListed   = 20
)

// A Problem is something in a file that does not work as it was written.
type Problem struct {
	Pos, End jsonfile.Position
	Level    policy.Level
	Message  string
}

// Problems restates the errors joined in err. One that has no position is put
// at the start of the file.
func Problems(path string, err error) []Problem {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var all []Problem
		for _, err := range joined.Unwrap() {
			all = append(all, Problems(path, err)...)
		}
		return all
	}
	located, ok := errors.AsType[*jsonfile.Error](err)
	if !ok {
		located = &jsonfile.Error{Pos: jsonfile.Position{File: path, Line: 1, Column: 1}, Message: err.Error()}
	}
	return []Problem{{located.Pos, located.Pos, Error, located.Message}}
}

// Check returns the problems that a launch would find in a file if it held
// raw, and whether a file at that path is one of settings at all. The request's
// workspace may be as the user typed it.
func Check(req Request, path string, raw []byte) (problems []Problem, isSettings bool) {
	req.Workspace, _ = filepath.Abs(req.Dirs.Expand(req.Workspace))
	known, _ := req.sources() // without them, the file's place still tells
	known = append(known, projectSources(filepath.Dir(filepath.Dir(path)), inProject)...)
	if d := req.dialectAt(path); d == srt || d == fence {
		known = append(known, source{path, byName, d, req.Workspace})
	}
	i := slices.IndexFunc(known, func(s source) bool { return s.path == path || realPath(s.path) == path })
	if i < 0 {
		return nil, false
	}
	return req.parse(known[i], raw).problems, true
}

func (f *file) report(level policy.Level, n *node, format string, args ...any) {
	firstError := level == Error && !f.failed
	f.failed = f.failed || level == Error
	if len(f.problems) >= maxProblems && !firstError {
		return
	}
	p := Problem{n.Pos, n.End, level, fmt.Sprintf(format, args...)}
	f.problems = append(f.problems, p)
	if level != Error {
		f.layer.Notes = append(f.layer.Notes, policy.Note{Level: level, Source: p.Pos.String(), Message: p.Message})
	}
}

// warnAs reports a warning that ranks above the rest. A file's bound on
// problems does not apply to it.
func (f *file) warnAs(rank policy.Rank, n *node, format string, args ...any) {
	p := Problem{n.Pos, n.End, policy.Warning, fmt.Sprintf(format, args...)}
	f.problems = append(f.problems, p)
	f.layer.WarnAs(rank, p.Pos.String(), "%s", p.Message)
}

// mistake reports a bad value of the key being read. Another tool's file stops
// a launch only when a restriction would be lost.
func (f *file) mistake(n *node, format string, args ...any) {
	level := policy.Warning
	if f.dialect == usher || f.key.restricts {
		level = Error
	}
	f.report(level, n, format, args...)
}

// err lists the file's errors, if it has any, and then its warnings, so that
// one edit can settle them all.
func (f *file) err() error {
	if !f.failed {
		return nil
	}
	var errs, warnings []string
	for _, p := range f.problems {
		switch p.Level {
		case Error:
			errs = append(errs, p.Pos.String()+": "+p.Message)
		case policy.Warning:
			warnings = append(warnings, p.Pos.String()+": warning: "+p.Message)
		}
	}
	lines := slices.Concat(errs, warnings)
	if len(lines) > maxListed {
		lines = append(lines[:maxListed], "and more")
	}
	return errors.New(strings.Join(lines, "\n"))
}
