package slash

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/sandbox"
)

func requests(_ context.Context, c Command, sb *sandbox.Sandbox, args []string) (string, error) {
	if len(args) > 0 {
		return "", c.misused()
	}
	var lines strings.Builder
	for _, r := range sb.Requests() {
		fmt.Fprintf(&lines, "%s  %s\n", r.ID, r.Summary())
	}
	return cmp.Or(lines.String(), "No request is waiting."), nil
}

func answer(approve bool) func(context.Context, Command, *sandbox.Sandbox, []string) (string, error) {
	return func(ctx context.Context, c Command, sb *sandbox.Sandbox, args []string) (string, error) {
		ids := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return approve && arg == "--save" })
		if len(ids) != 1 {
			return "", c.misused()
		}
		outcome, err := sb.Answer(ctx, sandbox.RequestAnswer{ID: ids[0], Approve: approve, Save: len(args) > 1})
		return outcome.String(), err
	}
}
