// Package serve is the app-server for desktop and editor clients.
// docs/app-server.md is its reference.
package serve

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"sync"

	"github.com/usher/usher/internal/frontend/job"
	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/version"
)

const (
	// protocolVersion rises only with a change that would break a client.
	protocolVersion = 1
	// revision rises when something is added that a client may depend on.
	revision = 2
)

type server struct {
	sb        *sandbox.Sandbox
	command   []string
	conn      *rpc.Conn
	calls     *rpc.Calls
	streams   job.Table[*stream]
	streaming sync.WaitGroup
	writing   sync.WaitGroup
	lookahead lookahead
	leave     func() // ends the subscription to requests
}

// Serve answers one client until its input or the context ends. command starts
// the program that the sandbox was opened for, if there is one.
func Serve(ctx context.Context, sb *sandbox.Sandbox, command []string, in io.Reader, out io.Writer) error {
	conn := rpc.NewConn(in, out)
	conn.OnPanic = sb.ReportPanic
	defer conn.Close()
	defer conn.Flush()
	s := &server{sb: sb, command: command, conn: conn, calls: rpc.NewCalls(conn)}
	defer s.relayEvents()()
	defer s.streaming.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		m, err := s.lookahead.receive(ctx, conn)
		if err == nil {
			conn.Handle(m, func() { s.dispatch(ctx, m) })
			continue
		}
		s.unsubscribe()
		if !errors.Is(err, io.EOF) {
			cancel()
		}
		s.calls.Wait()
		s.writing.Wait()
		return rpc.Failure(err)
	}
}

// dispatch finishes all but command/run, fs/read and checkpoint/* before it returns, so that
// changes take effect in the order in which they were sent. It never waits for
// the client to read.
func (s *server) dispatch(ctx context.Context, m rpc.Message) {
	switch m.Method {
	case "":
		s.conn.Queued.Fail(rpc.NoID(), rpc.Errorf(rpc.CodeInvalidRequest, "got a response, but the server makes no requests"))
	case "command/run":
		s.calls.Go(ctx, m, func(ctx context.Context) (any, error) {
			return with(m, func(p RunParams) (any, error) { return Run(ctx, s.sb, p) })
		})
	case "fs/read":
		s.calls.Go(ctx, m, func(ctx context.Context) (any, error) {
			return with(m, func(p readParams) (any, error) { return s.readFile(ctx, p) })
		})
	case "checkpoint/list", "checkpoint/take", "checkpoint/diff", "checkpoint/read", "checkpoint/plan", "checkpoint/undo":
		s.calls.Go(ctx, m, func(ctx context.Context) (any, error) { return s.callCheckpoint(ctx, m) })
	case "command/start":
		s.startStream(ctx, m)
	case "fs/write":
		// It runs in the sandbox, where a command could hold it up.
		running, done := context.WithCancel(ctx)
		s.writing.Go(func() {
			defer done()
			s.conn.Handle(m, func() { s.answer(ctx, m) })
		})
		s.lookahead.await(running, s.conn)
	default:
		s.answer(ctx, m)
	}
}

func (s *server) answer(ctx context.Context, m rpc.Message) {
	result, err := s.call(ctx, m)
	s.conn.Queued.Reply(m.ID, result, err)
}

func (s *server) call(ctx context.Context, m rpc.Message) (any, error) {
	switch m.Method {
	case "initialize":
		return s.describe(), nil
	case "policy/explain":
		return s.sb.Report(), nil
	case "policy/why":
		return with(m, s.why)
	case "dirs/list":
		return dirList{s.sb.Dirs(), s.sb.Confined()}, nil
	case "dirs/add":
		return with(m, func(p DirParams) (any, error) { return AddDir(ctx, s.sb, p) })
	case "dirs/remove":
		return with(m, func(p DirParams) (any, error) { return p.change(ctx, s.sb, policy.Write, true, p.Path) })
	case "hosts/add", "hosts/remove":
		return with(m, func(p hostParams) (any, error) {
			return p.change(ctx, s.sb, policy.Host, m.Method == "hosts/remove", p.Host)
		})
	case "ports/publish", "ports/forward":
		return with(m, func(p portParams) (any, error) {
			return p.change(ctx, s.sb, policy.Port, p.Remove, path.Base(m.Method)+":"+p.Port)
		})
	case "requests/list":
		return s.listRequests(), nil
	case "requests/subscribe":
		return with(m, s.subscribe)
	case "requests/review":
		return with(m, s.review)
	case "requests/approve", "requests/deny":
		return with(m, func(p answerParams) (any, error) { return s.answerRequest(ctx, p, m.Method == "requests/approve") })
	case "fs/write":
		return with(m, func(p writeParams) (any, error) { return s.writeFile(ctx, p) })
	case "command/input":
		return with(m, s.input)
	case "command/signal":
		return with(m, s.signal)
	case "$/cancelRequest":
		return with(m, func(p cancelParams) (any, error) { return cancelResult{s.calls.Cancel(p.ID)}, nil })
	}
	return nil, rpc.UnknownMethod(m.Method)
}

func with[P any](m rpc.Message, method func(P) (any, error)) (any, error) {
	var params P
	if err := rpc.DecodeStrict(m.Params, &params); err != nil {
		return nil, err
	}
	return method(params)
}

func invalid(format string, args ...any) error {
	return rpc.Errorf(rpc.CodeInvalidParams, "invalid params: "+format, args...)
}

type cancelParams struct {
	ID json.RawMessage `json:"id"`
}

type cancelResult struct {
	Cancelled bool `json:"cancelled"`
}

type description struct {
	ProtocolVersion int      `json:"protocolVersion"`
	Revision        int      `json:"revision"`
	Version         string   `json:"version"`
	Sandbox         string   `json:"sandbox"`
	Workspace       string   `json:"workspace"`
	Backend         string   `json:"backend"`
	Confined        bool     `json:"confined"`
	Digest          string   `json:"digest"`
	Command         []string `json:"command,omitempty"`
}

func (s *server) describe() description {
	r := s.sb.Report()
	return description{protocolVersion, revision, version.String(), s.sb.Name(), s.sb.Workspace(), r.Backend, r.Confined, r.Digest, s.command}
}
