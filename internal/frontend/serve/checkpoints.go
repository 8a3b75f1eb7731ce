package serve

import (
	"context"
	"fmt"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox/checkpoint"
)

// maxContent bounds checkpoint/read, as for fs/read.
const maxContent = 8 << 20

type diffParams struct {
	ID    string   `json:"id"`
	To    string   `json:"to"`
	Paths []string `json:"paths"`
}

type contentParams struct {
	ID   string `json:"id"`
	Path string `json:"path"`
}

type contentResult struct {
	Content  string `json:"content"`
	Encoding string `json:"encoding,omitempty"`
	Exists   bool   `json:"exists"`
}

type planParams struct {
	ID    string   `json:"id"`
	Paths []string `json:"paths"`
}

type planResult struct {
	*checkpoint.Plan
	Text   string `json:"text"`
	Digest string `json:"digest"`
}

type undoParams struct {
	planParams
	Digest string `json:"digest"`
}

type undoResult struct {
	Before  string `json:"before,omitempty"`
	Message string `json:"message"`
}

// callCheckpoint answers the methods under checkpoint/.
func (s *server) callCheckpoint(ctx context.Context, m rpc.Message) (any, error) {
	history := s.sb.History()
	switch m.Method {
	case "checkpoint/list":
		return history.List()
	case "checkpoint/take":
		select {
		case <-s.sb.Checkpoint():
			return history.List()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	case "checkpoint/diff":
		return with(m, func(p diffParams) (any, error) {
			return history.Diff(ctx, checkpoint.Query{From: p.ID, To: p.To, Paths: p.Paths, KeepHidden: true})
		})
	case "checkpoint/read":
		return with(m, func(p contentParams) (any, error) {
			if p.Path == "" {
				return nil, invalid("path is required")
			}
			data, err := history.Content(ctx, p.ID, p.Path, maxContent)
			texts, encoding := encode(data)
			return contentResult{texts[0], encoding, data != nil}, err
		})
	case "checkpoint/plan":
		return with(m, func(p planParams) (any, error) { return s.planUndo(ctx, p) })
	case "checkpoint/undo":
		return with(m, func(p undoParams) (any, error) { return s.undo(ctx, p) })
	}
	return nil, rpc.UnknownMethod(m.Method)
}

func (s *server) planUndo(ctx context.Context, p planParams) (any, error) {
	plan, err := s.sb.History().PlanUndo(ctx, checkpoint.Query{From: p.ID, Paths: p.Paths})
	if err != nil {
		return nil, err
	} else if plan.TouchesHidden() {
		return nil, fmt.Errorf("a hidden file is not restored while sandbox %s runs; end that, and use usher undo", s.sb.Name())
	}
	text, err := plan.Text(checkpoint.Readable)
	return planResult{plan, text, plan.Digest()}, err
}

func (s *server) undo(ctx context.Context, p undoParams) (any, error) {
	if p.Digest == "" {
		return nil, invalid("digest is required; get it from checkpoint/plan, and show that plan first")
	}
	history := s.sb.History()
	plan, err := history.PlanUndo(ctx, checkpoint.Query{From: p.ID, Paths: p.Paths})
	if err != nil {
		return nil, err
	} else if plan.Digest() != p.Digest {
		return nil, fmt.Errorf("%w, so nothing was undone; look at the new plan", checkpoint.ErrChanged)
	}
	result, err := history.Undo(ctx, plan)
	return undoResult{result.Before, result.String()}, err
}
