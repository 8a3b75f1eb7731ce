package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

const maxSummary = 8

// printSummary lists what a run was refused and did not get later, each with
// the command that would allow it.
func printSummary(w io.Writer, sb *sandbox.Sandbox, refusals []sandbox.Event) {
	var lines []string
	waiting := sb.Unanswered()
	for _, e := range refusals {
		host := policy.HostPattern{Host: e.Host, Port: e.Port}.String()
		if strings.HasSuffix(e.Message, policy.NoRule) && sb.Policy().CanConnect(e.Host, e.Port).Allowed {
			continue
		}
		lines = append(lines, printable.Quote(e.Text()))
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(r sandbox.Request) bool {
			return r.Target == host || e.Path != "" && policy.Within(e.Path, r.Target)
		})
	}
	for _, r := range waiting {
		lines = append(lines, "no answer to the request to "+r.Title()+"; to allow it, run: "+printable.Quote(r.Command()))
	}
	for _, line := range lines[:min(len(lines), maxSummary)] {
		printLines(w, line)
	}
	if len(lines) > maxSummary {
		printLines(w, fmt.Sprintf("and %d more; see usher log %s", len(lines)-maxSummary, sb.Name()))
	}
}

// isIncidental reports whether a refused write is of the kind that programs try
// as a matter of course, beside their own files.
func isIncidental(sb *sandbox.Sandbox, e sandbox.Event) bool {
	_, by := sb.Policy().Access(e.Path)
	return e.Program != "" && by != nil && by.Kind == policy.Read && by.Origin == policy.Builtin
}
