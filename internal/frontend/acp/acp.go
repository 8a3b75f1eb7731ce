// Package acp sits between an editor and a confined agent that speak the Agent
// Client Protocol, version 1 or 2. Messages pass through, unknown ones too,
// except where the editor would act for the agent outside the sandbox.
package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"sync"
	"time"

	"github.com/usher/usher/internal/frontend/job"
	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
)

const (
	// lastAnswers is how long the agent has to answer an editor that has sent
	// its last message. It must not work on for long with nobody watching.
	lastAnswers = 10 * time.Second
	// exitPatience is how long it then has to leave by itself.
	exitPatience = 2 * time.Second
)

type proxy struct {
	sb     *sandbox.Sandbox
	log    *log.Logger
	editor *rpc.Conn
	agent  *job.Peer

	editorAsked, agentAsked questions
	calls                   *rpc.Calls // the agent's requests that usher serves
	terminals               job.Table[*terminal]
	passing                 sync.Mutex // held while an update of the agent is on its way

	permissions permissions

	mu        sync.Mutex
	version   int
	takesDirs bool     // the agent knows additionalDirectories
	named     []string // directories as the editor spelt them
	sessions  map[string]session
}

// Serve runs the agent in the sandbox until it, the editor's input or the
// context ends.
func Serve(ctx context.Context, sb *sandbox.Sandbox, argv []string, in io.Reader, out, stderr io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Wrapped, so that the agent gets a pipe and never the user's terminal.
	agent, err := job.StartPeer(ctx, sb, sandbox.Command{Argv: argv, Stderr: struct{ io.Writer }{stderr}})
	if err != nil {
		return err
	}
	// The agent can fill stderr, so usher's own lines must not wait for it.
	logged := rpc.NewOutbox(stderr)
	defer logged.Flush()
	p := &proxy{
		sb: sb, log: log.New(logged, "usher: ", 0), editor: rpc.NewConn(in, out), agent: agent,
		calls: rpc.NewCalls(agent.Conn), version: 1, sessions: make(map[string]session),
	}
	p.editor.OnPanic = sb.ReportPanic
	defer p.editor.Close()
	defer p.editor.Flush()
	defer p.stopAttending()
	agentGone, editorGone := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(agentGone)
		_ = pump(ctx, agent.Conn, p.fromAgent) // its status says more
	}()
	go func() { editorGone <- pump(ctx, p.editor, p.fromEditor) }()

	agentFirst := false
	select {
	case err = <-editorGone:
		p.stopAttending()
		p.awaitLastAnswers(agentGone)
	case <-agentGone:
		agentFirst = ctx.Err() == nil
	}
	status := agent.Stop(exitPatience)
	<-agentGone
	ended := fmt.Errorf("the agent %s ended with status %d", argv[0], status)
	unanswered := p.editorAsked.close()
	for _, m := range unanswered {
		p.editor.Fail(m.ID, rpc.AsError(ended, rpc.CodeInternal))
	}
	if status != 0 && ctx.Err() == nil && (agentFirst || len(unanswered) > 0) {
		return ended
	}
	return err
}

// awaitLastAnswers lets the agent read and answer what the editor sent last.
func (p *proxy) awaitLastAnswers(agentGone <-chan struct{}) {
	for _, m := range p.agentAsked.close() {
		p.agent.Queued.Fail(m.ID, errors.New("the editor has gone"))
	}
	delivered := make(chan struct{})
	go func() {
		defer close(delivered)
		p.agent.Flush()
	}()
	timeout := time.After(lastAnswers)
	for _, step := range []<-chan struct{}{delivered, p.editorAsked.settled()} {
		select {
		case <-step:
		case <-agentGone:
		case <-timeout:
			return
		}
	}
}

func pump(ctx context.Context, from *rpc.Conn, handle func(context.Context, rpc.Message)) error {
	for {
		m, err := from.Receive(ctx)
		if err != nil {
			return rpc.Failure(err)
		}
		from.Handle(m, func() { handle(ctx, m) })
	}
}

// In this protocol rpc.CodeFailed means "log in first", so a failure has this
// code or rpc.CodeInternal.
const codeNotFound = -32002

// maxQuestions is how many requests may await the other side's answer.
const maxQuestions = 1024

// questions are the requests of one side that the other has yet to answer.
// Only an answer to one of them is passed on, so none can slip by unexamined
// under another spelling of its ID.
type questions struct {
	mu     sync.Mutex
	open   map[string]question
	closed bool
	empty  chan struct{}
}

type question struct {
	ID      json.RawMessage
	method  string
	session string
}

func idKey(id json.RawMessage) string {
	var text string
	if id[0] == '"' && json.Unmarshal(id, &text) == nil {
		return `"` + text
	}
	return string(id)
}

func (q *questions) ask(asked question) error {
	if asked.ID == nil {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	_, used := q.open[idKey(asked.ID)]
	switch {
	case q.closed:
		return rpc.Errorf(rpc.CodeInternal, "the other side has gone")
	case used:
		return rpc.Errorf(rpc.CodeInvalidRequest, "id %s belongs to a request that has no answer yet", asked.ID)
	case len(q.open) >= maxQuestions:
		return rpc.Errorf(rpc.CodeBusy, "at the limit of %d unanswered requests", maxQuestions)
	case q.open == nil:
		q.open = make(map[string]question)
	}
	q.open[idKey(asked.ID)] = asked
	return nil
}

func (q *questions) answer(id json.RawMessage) (question, bool) {
	if id == nil {
		return question{}, false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	asked, found := q.open[idKey(id)]
	delete(q.open, idKey(id))
	if found && len(q.open) == 0 && q.empty != nil {
		close(q.empty)
	}
	return asked, found
}

// settled is closed when all have their answer. Nothing may be asked after it.
func (q *questions) settled() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.empty = make(chan struct{}); len(q.open) == 0 {
		close(q.empty)
	}
	return q.empty
}

// close returns those that will now never be answered.
func (q *questions) close() map[string]question {
	q.mu.Lock()
	defer q.mu.Unlock()
	open := q.open
	q.open, q.closed = nil, true
	return open
}
