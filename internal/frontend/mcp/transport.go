package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/frontend/rpc"
)

// A transport stands in for the SDK's, which ends the session at the first
// bad line and drops unanswered requests at the end of input.
type transport struct {
	conn       *rpc.Conn
	backlog    rpc.Backlog
	unanswered sync.WaitGroup
	questions  sync.Map    // the IDs of our own requests that have no answer
	ended      atomic.Bool // the input has
}

func (t *transport) Connect(context.Context) (sdk.Connection, error) { return t, nil }

func (t *transport) SessionID() string { return "" }

func (t *transport) Close() error {
	t.conn.Close()
	return nil
}

func (t *transport) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		m, err := t.conn.Receive(ctx)
		if errors.Is(err, io.EOF) {
			if unanswerable := t.abandonQuestion(); unanswerable != nil {
				return unanswerable, nil
			}
			t.unanswered.Wait()
		}
		if err != nil {
			return nil, err
		}
		if m.Method == "" {
			if response := t.response(m); response != nil {
				return response, nil
			}
			continue
		}
		request, err := t.admit(m)
		if err == nil {
			return request, nil
		}
		t.conn.Fail(m.ID, err)
	}
}

// response returns the answer to one of our questions, or nil.
func (t *transport) response(m rpc.Message) *jsonrpc.Response {
	if m.ID == nil {
		return nil
	}
	id, err := parseID(m.ID)
	if _, asked := t.questions.LoadAndDelete(id); err != nil || !asked {
		return nil
	}
	if m.Error != nil {
		return &jsonrpc.Response{ID: id, Error: m.Error}
	}
	return &jsonrpc.Response{ID: id, Result: m.Result}
}

var errNoInput = errors.New("the client's input has ended")

// abandonQuestion fails one question that can get no answer now, if there is any.
func (t *transport) abandonQuestion() (failed *jsonrpc.Response) {
	t.ended.Store(true)
	t.questions.Range(func(id, _ any) bool {
		t.questions.Delete(id)
		failed = &jsonrpc.Response{ID: id.(jsonrpc.ID), Error: errNoInput}
		return false
	})
	return failed
}

func (t *transport) admit(m rpc.Message) (*jsonrpc.Request, error) {
	request := &jsonrpc.Request{Method: m.Method, Params: m.Params}
	if m.ID == nil {
		return request, nil
	}
	var err error
	if request.ID, err = parseID(m.ID); err != nil {
		return nil, err
	}
	if m.ID, err = json.Marshal(request.ID.Raw()); err != nil {
		return nil, err
	}
	if m.Method == "subscriptions/listen" {
		return request, nil // may be answered only when the session ends
	}
	if err := t.backlog.Add(m, nil); err != nil {
		return nil, err
	}
	t.unanswered.Add(1)
	return request, nil
}

func parseID(raw json.RawMessage) (jsonrpc.ID, error) {
	var text string
	var number int64
	switch {
	case raw[0] == '"' && json.Unmarshal(raw, &text) == nil:
		return jsonrpc.MakeID(text)
	case raw[0] != 'n' && json.Unmarshal(raw, &number) == nil && int64(float64(number)) == number:
		return jsonrpc.MakeID(float64(number))
	}
	return jsonrpc.ID{}, rpc.Errorf(rpc.CodeInvalidRequest, "id must be a string or an integer of at most 53 bits")
}

func (t *transport) Write(_ context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	var m rpc.Message
	if err := json.Unmarshal(line, &m); err != nil {
		return err
	}
	if response, ok := message.(*jsonrpc.Response); ok {
		if id, err := json.Marshal(response.ID.Raw()); err == nil && t.backlog.Remove(id) {
			defer t.unanswered.Done()
		}
	}
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		if t.questions.Store(request.ID, true); t.ended.Load() {
			return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: errNoInput.Error()}
		}
	}
	t.conn.Send(m)
	return nil
}
