package slash

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/checkpoint"
)

func checkpoints(_ context.Context, c Command, sb *sandbox.Sandbox, args []string) (string, error) {
	if len(args) > 0 {
		return "", c.misused()
	}
	list, err := sb.History().List()
	if err != nil {
		return "", err
	}
	return list.String(), nil
}

// query reads [ID] [FLAG] [-- PATH...], and reports whether the flag was given.
func (c Command) query(args []string, flag string) (q checkpoint.Query, flagged bool, _ error) {
	if dash := slices.Index(args, "--"); dash >= 0 {
		if args, q.Paths = args[:dash], args[dash+1:]; len(q.Paths) == 0 {
			return q, false, c.misused()
		}
	}
	for _, arg := range args {
		switch {
		case arg == flag:
			flagged = true
		case arg == "" || q.From != "" || arg[0] == '-':
			return q, false, c.misused()
		default:
			q.From = arg
		}
	}
	return q, flagged, nil
}

// maxPatch bounds a reply, which no pager shows.
const maxPatch = 256 << 10

var errLongPatch = errors.New("the patch is too long")

type patchText struct{ text strings.Builder }

func (p *patchText) Write(data []byte) (int, error) {
	if p.text.Len()+len(data) > maxPatch {
		return 0, errLongPatch
	}
	return p.text.Write(data)
}

func diff(ctx context.Context, c Command, sb *sandbox.Sandbox, args []string) (string, error) {
	q, stat, err := c.query(args, "--stat")
	if err != nil {
		return "", err
	}
	q.KeepHidden = true // an editor may pass a reply on to the agent
	d, err := sb.History().Diff(ctx, q)
	if err != nil {
		return "", err
	} else if stat {
		return d.Stat(checkpoint.Readable), nil
	}
	var patch patchText
	if err = d.WritePatch(&patch, checkpoint.Readable); errors.Is(err, errLongPatch) {
		return d.Stat(checkpoint.Readable) + "That is too much to show here; name some paths after --, or run usher diff in a terminal.", nil
	}
	return patch.text.String() + d.Footer(), err
}

func undo(ctx context.Context, c Command, sb *sandbox.Sandbox, args []string) (string, error) {
	q, yes, err := c.query(args, "--yes")
	if err != nil {
		return "", err
	}
	var shown string
	show := func(plan *checkpoint.Plan) (err error) {
		if plan.TouchesHidden() {
			return errors.New("a hidden file is not restored while its sandbox runs; end that, and use usher undo")
		}
		shown, err = plan.Text(checkpoint.Readable)
		return err
	}
	if yes {
		result, err := sb.History().UndoIf(ctx, q, show)
		if err == nil && result.Before != "" {
			shown += result.Text("/undo")
		}
		return shown, err
	}
	plan, err := sb.History().PlanUndo(ctx, q)
	if err == nil {
		err = show(plan)
	}
	if err != nil || plan.Empty() {
		return shown, err
	}
	again := "/undo " + plan.ID + " --yes"
	for i, path := range q.Paths {
		again += []string{" -- ", " "}[min(i, 1)] + policy.ShellWord(path)
	}
	return shown + "Nothing has been changed yet. To go ahead: " + again, nil
}
