package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/panics"
)

// A request is put to the person by elicitation, during a tool call, which goes
// on meanwhile. The client shows that question itself: the model neither sees it
// nor has a tool that answers it.

const (
	// From this version on a server sends no request. The call returns the
	// question, and the client calls again with the answer.
	answersByRetry = "2026-07-28"
	// parkedFor is how long a call then waits for that.
	parkedFor = 10 * time.Minute
	answerKey = "answer"
)

// A call is a tool at work.
type call struct {
	done    chan struct{}
	cancel  context.CancelFunc
	content sdk.Content
	err     error
	notes   []sdk.Content // what became of the questions
	asking  sandbox.Request
	resume  func() // ends the wait for an answer
}

type elicitor struct {
	sb        *sandbox.Sandbox
	attending sync.Once
	leave     func()
	requests  chan sandbox.Request

	mu     sync.Mutex
	parked map[string]*call // by a token that only the client has
}

func canElicit(request *sdk.CallToolRequest) bool {
	c := request.ClientCapabilities()
	return c != nil && c.Elicitation != nil && (c.Elicitation.Form != nil || c.Elicitation.URL == nil)
}

func (e *elicitor) attend() {
	e.attending.Do(func() {
		e.leave = e.sb.Attend(func(settled context.Context, r sandbox.Request) {
			if r.Kind == request.Held { // no call waits for it, and its change needs a review
				return
			}
			select {
			case e.requests <- r:
			case <-settled.Done():
			}
		})
	})
}

func (e *elicitor) close() {
	if e.attending.Do(func() {}); e.leave != nil {
		e.leave()
	}
}

func (e *elicitor) start(lifetime context.Context, run func(context.Context) (sdk.Content, error)) *call {
	ctx, cancel := context.WithCancel(lifetime)
	c := &call{done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(c.done)
		defer cancel()
		defer panics.Recover(func(bug *panics.Error) {
			e.sb.ReportPanic(bug)
			c.err = bug
		})
		c.content, c.err = run(ctx)
	}()
	return c
}

// serve runs a tool, or takes up the call that a question interrupted.
func (e *elicitor) serve(ctx, lifetime context.Context, request *sdk.CallToolRequest, run func(context.Context) (sdk.Content, error)) (*sdk.CallToolResult, error) {
	var requests <-chan sandbox.Request
	if canElicit(request) {
		e.attend()
		requests = e.requests
	}
	var c *call
	if token := request.Params.RequestState; token == "" {
		c = e.start(lifetime, run)
	} else if c = e.unpark(token); c == nil {
		return nil, errors.New("the call has ended, as its question had no answer in time")
	} else {
		answer, _ := request.Params.InputResponses[answerKey].(*sdk.ElicitResult)
		e.carryOut(ctx, c, answer)
	}
	for {
		select {
		case <-c.done:
			if c.err != nil {
				c.content = &sdk.TextContent{Text: explain(c.err)}
			}
			return &sdk.CallToolResult{Content: append([]sdk.Content{c.content}, c.notes...), IsError: c.err != nil}, nil
		case <-ctx.Done():
			c.cancel()
			<-c.done
			return nil, ctx.Err()
		case c.asking = <-requests:
		}
		c.resume = e.sb.Consider()
		if given := request.Session.InitializeParams(); given != nil && given.ProtocolVersion < answersByRetry {
			answer, _ := request.Session.Elicit(ctx, question(c.asking)) // without one, the request goes on waiting
			e.carryOut(ctx, c, answer)
		} else if token := e.park(c); token != "" {
			return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{answerKey: question(c.asking)}, RequestState: token}, nil
		} else {
			e.carryOut(ctx, c, nil)
		}
	}
}

// park returns "" if too many calls wait already.
func (e *elicitor) park(c *call) (token string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.parked) >= rpc.MaxRunning {
		return ""
	}
	token = rand.Text()
	e.parked[token] = c
	time.AfterFunc(parkedFor, func() {
		if c := e.unpark(token); c != nil {
			c.resume()
			c.cancel()
		}
	})
	return token
}

func (e *elicitor) unpark(token string) *call {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := e.parked[token]
	delete(e.parked, token)
	return c
}

func question(r sandbox.Request) *sdk.ElicitParams {
	// No default, so a client that accepts an empty form grants nothing.
	choice := &jsonschema.Schema{Type: "string", Title: "Allow it?", Enum: []any{"once", "always", "deny"}}
	return &sdk.ElicitParams{
		Mode: "form", Message: "usher: let the sandbox " + r.Summary() + "?",
		RequestedSchema: &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{answerKey: choice}, Required: []string{answerKey}},
	}
}

func (e *elicitor) carryOut(ctx context.Context, c *call, answer *sdk.ElicitResult) {
	defer c.resume()
	var choice string
	if answer != nil && answer.Action == "accept" {
		choice, _ = answer.Content[answerKey].(string)
	} else if answer != nil && answer.Action == "decline" {
		choice = "deny"
	}
	if !slices.Contains([]string{"once", "always", "deny"}, choice) {
		return
	}
	note := "The user has allowed the sandbox to " + c.asking.Title() + "."
	if choice == "deny" {
		note = "The user has denied the request to " + c.asking.Title() + "."
	}
	if _, err := e.sb.Answer(ctx, sandbox.RequestAnswer{ID: c.asking.ID, Approve: choice != "deny", Save: choice == "always"}); err != nil {
		note = "usher: " + err.Error()
	}
	c.notes = append(c.notes, &sdk.TextContent{Text: note})
}
