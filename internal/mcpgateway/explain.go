package mcpgateway

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	secrets "github.com/usher/usher/internal/policy/secret"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
)

// Explain adds to a report the servers that Attach would give its agent.
func Explain(report *sandbox.Report) error {
	if report.Agent == "" {
		return nil
	}
	s, err := newScope(*report, "", os.Environ())
	if err != nil {
		return err
	}
	c := findConfigured(s, report.Agent)
	for _, e := range c.entries {
		rule := e.rule()
		if e.fault == nil && !e.Remote() && s.confined {
			rule.Detail += "; " + s.plan(e).summary(s)
		}
		report.Rules = append(report.Rules, rule)
	}
	report.Notes = append(report.Notes, c.allNotes()...)
	return nil
}

// Describe returns a rule for each of a seat's servers, to show in a report.
func Describe(servers []environment.Server) []policy.Rule {
	// Only the shape matters, so the seat's own values are stand-ins.
	client, _ := commonly.New("https://instance", "")
	var rules []policy.Rule
	for _, s := range servers {
		rules = append(rules, declared(s, &Seat{Client: client, Token: "the-seat-token"}, dirs.Environ(os.Environ()).Lookup).rule())
	}
	return rules
}

func (e *entry) rule() policy.Rule {
	r := policy.Rule{Kind: policy.MCP, Target: e.Name, Source: e.source, Status: policy.Enforced}
	if e.fault != nil {
		return r.Ignore(e.diagnostic(e.fault.Error()))
	}
	r.Detail = e.summary()
	return r
}

// warnings returns what a launch says: a note for each problem, and only one
// for a file that is not trusted.
func (c *configured) warnings() []policy.Note {
	notes := slices.Clone(c.notes.Notes)
	for _, e := range c.entries {
		if errors.Is(e.fault, errUntrusted) {
			notes = append(notes, policy.Note{Level: policy.Warning, Source: e.file, Message: errUntrusted.Error()})
		} else if e.fault != nil && !e.off {
			notes = append(notes, policy.Note{Level: policy.Warning, Source: e.source, Message: e.failure().Error()})
		}
	}
	for i := range notes {
		notes[i].Rank = policy.Action
	}
	return slices.Compact(notes)
}

// allNotes warns of each file and entry that does not work as it was written.
func (c *configured) allNotes() []policy.Note {
	notes := slices.Clone(c.notes.Notes)
	for _, e := range c.entries {
		if e.fault != nil && !e.off {
			notes = append(notes, policy.Note{Level: policy.Warning, Source: e.source, Message: e.failure().Error()})
		}
		for _, remark := range slices.Concat(e.remarks, e.advice()) {
			if e.fault == nil {
				notes = append(notes, policy.Note{Level: policy.Info, Source: e.source, Message: "MCP server " + e.Name + ": " + remark})
			}
		}
	}
	return notes
}

// ListProject returns a line for each server in a project's file, for the
// user to read before trusting it. Variables are named and not filled in.
func ListProject(file settings.ServerFile) []string {
	d, table, err := projectTable(file)
	if err != nil {
		return []string{"no MCP server can be read: " + err.Error()}
	}
	var lines []string
	for _, n := range table.Items {
		r := reader{node: n}
		var words []string
		for _, key := range []string{"command", "url", "cwd", "headersHelper", "bearer_token_env_var"} {
			if value := r.text(key); value != "" {
				words = append(words, fmt.Sprintf("%s %q", key, value))
			}
			if args := r.list("args"); key == "command" && len(args) > 0 {
				words = append(words, fmt.Sprintf("args %q", args))
			}
		}
		if names := r.list("env_vars"); len(names) > 0 {
			words = append(words, fmt.Sprintf("your variables %q", names))
		}
		for _, key := range []string{"env", "headers", "http_headers", "env_http_headers"} {
			pairs := r.pairs(key)
			for _, name := range slices.Sorted(maps.Keys(pairs)) {
				if key != "env_http_headers" && secrets.LooksByName(name) && !strings.Contains(pairs[name], "${") {
					pairs[name] = redacted
				}
				words = append(words, fmt.Sprintf("%s %q", key, name+"="+pairs[name]))
			}
		}
		if e := d.read(n, file.Path, nil); e.fault != nil && !errors.Is(e.fault, errUnset) {
			words = append(words, "problem: "+e.diagnostic(e.fault.Error()))
		}
		lines = append(lines, "MCP server "+safeName(n.Key.Text)+": "+strings.Join(words, ", "))
	}
	return lines
}
