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
		if len(ids) != 1 && (len(ids) != 2 || !approve) {
			return "", c.misused()
		}
		if review, err := sb.Review(ids[0]); approve && len(ids) == 1 && (err != nil || review.Digest != "") {
			return "", cmp.Or(err, fmt.Errorf("%s\nnothing has been changed yet; to apply this: /approve %s %s", review.Printable(), ids[0], review.Digest))
		}
		outcome, err := sb.Answer(ctx, sandbox.RequestAnswer{ID: ids[0], Approve: approve, Save: len(args) > len(ids), Digest: ids[len(ids)-1]})
		return outcome.String(), err
	}
}
