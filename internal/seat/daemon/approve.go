package daemon

import (
	"context"
	"fmt"
	"slices"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/sys/printable"
)

// Fetch returns what of a seat waits for approval: the server's declaration,
// or else the environment in its record, which `agent run` uses with no daemon.
// It changes nothing.
func Fetch(ctx context.Context, site seat.Site, name string) (seat.Proposal, error) {
	row, err := proposeRow(ctx, site, name)
	if err == nil && len(row.Refusals) > 0 {
		return row, nil
	}
	if s, missing := site.Find(name); missing == nil {
		if record, err := site.Recheck(s); err == nil && len(record.Refusals) > 0 {
			return record, nil
		}
	}
	return row, err
}

// proposeRow reads a seat's row and judges it as the daemon would.
func proposeRow(ctx context.Context, site seat.Site, name string) (seat.Proposal, error) {
	machine, err := LoadMachine(site.Dirs)
	if err != nil {
		return seat.Proposal{}, err
	}
	list, err := machine.client().Assigned(ctx, "", 0)
	if err != nil {
		return seat.Proposal{}, err
	}
	row, err := findRow(list.Agents, name)
	if err != nil {
		return seat.Proposal{}, err
	}
	current, err := site.Open(row.Identity, machine.InstanceURL)
	if err != nil {
		return seat.Proposal{}, err
	}
	return site.Propose(current, row)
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
		return commonly.Row{}, fmt.Errorf("the row of %s is malformed, which cannot be approved: %s", name, printable.Line(named[0].Malformed.Error()))
	}
	return named[0], nil
}
