package lsp

import (
	"context"
	"encoding/json"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/frontend/serve"
)

// Each command takes the params of one of the app-server's methods.
const (
	runCommand     = "usher.run"     // command/run
	addDirCommand  = "usher.addDir"  // dirs/add
	explainCommand = "usher.explain" // policy/explain
)

type executeParams struct {
	Command   string            `json:"command"`
	Arguments []json.RawMessage `json:"arguments"`
}

func (s *server) open() error {
	if s.sb.Load() != nil {
		return nil
	}
	sb, done, err := s.Open(s.Settings.Workspace)
	if err == nil {
		s.sb.Store(sb)
		s.done = done
	}
	return err
}

// execute answers a command, unless it returns an error. Only a run goes on in
// the background, so a grant holds for every command sent after it.
func (s *server) execute(ctx context.Context, m rpc.Message) error {
	var p executeParams
	if err := rpc.Decode(m.Params, &p); err != nil {
		return err
	}
	prepare := func(params any) error {
		if len(p.Arguments) > 1 {
			return rpc.Errorf(rpc.CodeInvalidParams, "invalid params: %s takes one argument, an object", p.Command)
		}
		if len(p.Arguments) == 1 {
			if err := rpc.DecodeStrict(p.Arguments[0], params); err != nil {
				return err
			}
		}
		return s.open()
	}
	switch p.Command {
	case runCommand:
		var params serve.RunParams
		if err := prepare(&params); err != nil {
			return err
		}
		s.calls.Go(ctx, m, func(ctx context.Context) (any, error) { return serve.Run(ctx, s.sb.Load(), params) })
	case addDirCommand:
		var params serve.DirParams
		if err := prepare(&params); err != nil {
			return err
		}
		result, err := serve.AddDir(ctx, s.sb.Load(), params)
		s.conn.Queued.Reply(m.ID, result, err)
	case explainCommand:
		if err := prepare(&struct{}{}); err != nil {
			return err
		}
		s.conn.Queued.Reply(m.ID, s.sb.Load().Report(), nil)
	default:
		return rpc.Errorf(rpc.CodeInvalidParams, "unknown command %.100q; the commands are %s, %s and %s", p.Command, runCommand, addDirCommand, explainCommand)
	}
	return nil
}
