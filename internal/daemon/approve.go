package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/usher/usher/internal/commonly"
	"github.com/usher/usher/internal/environment"
	"github.com/usher/usher/internal/seat"
)

// A Review is a seat's declaration as the server has it now, for the operator
// to judge.
type Review struct {
	Key               string
	Refusals          []environment.Refusal // none if nothing waits for approval
	Current, Proposed *environment.Environment
	Adapter           string
	Digest            string // empty if the declaration cannot be approved
	Inherited         bool   // another program wrote it into the record
}

// Fetch returns what of a seat waits for approval: the server's declaration,
// or else the environment in its record, by which `agent run` goes with no
// daemon. It changes nothing.
func Fetch(ctx context.Context, site seat.Site, name string) (Review, error) {
	row, err := reviewRow(ctx, site, name)
	if err == nil && len(row.Refusals) > 0 {
		return row, nil
	}
	if record, recordErr := reviewRecord(site, name); recordErr == nil && len(record.Refusals) > 0 {
		return record, nil
	}
	return row, err
}

func reviewRecord(site seat.Site, name string) (Review, error) {
	s, err := site.Find(name)
	if err != nil {
		return Review{}, err
	}
	allow, err := site.Allowance()
	if err != nil {
		return Review{}, err
	}
	verdict, err := site.Recheck(s, allow)
	return Review{
		Key: s.Key, Refusals: verdict.Refusals, Digest: verdict.Digest,
		Current: s.Environment, Proposed: s.Environment, Adapter: s.Adapter, Inherited: s.Inherited(),
	}, err
}

// reviewRow reads a seat's row and judges it as the daemon would.
func reviewRow(ctx context.Context, site seat.Site, name string) (Review, error) {
	machine, err := LoadMachine(site.Dirs)
	if err != nil {
		return Review{}, err
	}
	client, err := machine.client()
	if err != nil {
		return Review{}, err
	}
	list, err := client.Assigned(ctx, "", 0)
	if err != nil {
		return Review{}, err
	}
	row, err := findRow(list.Agents, name)
	if err != nil {
		return Review{}, err
	}
	current, err := site.Open(row.Identity, machine.InstanceURL)
	if err != nil {
		return Review{}, err
	}
	allow, err := site.Allowance()
	if err != nil {
		return Review{}, err
	}
	p, err := propose(site, current, row, allow)
	review := Review{Key: current.Key, Refusals: p.verdict.Refusals, Current: current.Environment, Digest: p.verdict.Digest}
	if p.next != nil {
		review.Proposed, review.Adapter, review.Inherited = p.next.Environment, p.next.Adapter, p.next.Inherited()
	}
	return review, err
}

func findRow(rows []commonly.Row, name string) (commonly.Row, error) {
	named := slices.DeleteFunc(slices.Clone(rows), func(row commonly.Row) bool {
		key, err := seat.Key(row.Identity)
		return err != nil || key != name
	})
	if len(named) == 0 {
		named = slices.DeleteFunc(rows, func(row commonly.Row) bool { return row.AgentName != name })
	}
	switch {
	case len(named) == 0:
		return commonly.Row{}, fmt.Errorf("the server assigns no seat %q to this machine; see `usher daemon status`", name)
	case len(named) > 1:
		return commonly.Row{}, fmt.Errorf("%d rows are named %q; use a name from `usher daemon status`", len(named), name)
	case named[0].Malformed != nil:
		return commonly.Row{}, fmt.Errorf("the row of %s is malformed, which cannot be approved: %s", name, commonly.Line(named[0].Malformed.Error()))
	}
	return named[0], nil
}

// Changes returns the proposed environment line by line, with - and + before
// what would go and come. Nothing in it can drive a terminal or hide.
func (r Review) Changes() []string {
	before, after := flatten(r.Current), flatten(r.Proposed)
	kept := make(map[string]int)
	for side, lines := range [][]string{before, after} {
		for _, line := range lines {
			kept[line] |= 1 << side
		}
	}
	const onlyBefore, onlyAfter = 1, 2
	var lines []string
	for _, line := range before {
		if kept[line] == onlyBefore {
			lines = append(lines, "- "+line)
		}
	}
	for _, line := range after {
		if kept[line] == onlyAfter {
			lines = append(lines, "+ "+line)
		} else {
			lines = append(lines, "  "+line)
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
