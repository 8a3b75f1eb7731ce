package mcpgateway

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

const (
	sessionHeader = "Mcp-Session-Id"
	keepAlive     = 15 * time.Second
)

// ServeHTTP speaks streamable HTTP to the agent. Only JSON-RPC messages pass,
// so the agent chooses no URL, method or header of what is sent outside.
func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.Method {
	case http.MethodPost:
		b.post(w, r)
	case http.MethodGet:
		b.exchange(w, r, nil)
	case http.MethodDelete:
		w.WriteHeader(http.StatusNoContent)
	default:
		http.Error(w, "use POST, GET or DELETE", http.StatusMethodNotAllowed)
	}
}

func (b *backend) post(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxMessage))
	if err != nil {
		http.Error(w, "the message was cut short, or is larger than the limit of 16 MiB", http.StatusRequestEntityTooLarge)
		return
	}
	message, err := jsonrpc.DecodeMessage(body)
	if err != nil {
		http.Error(w, "expected one JSON-RPC message", http.StatusBadRequest)
		return
	}
	request, isRequest := message.(*jsonrpc.Request)
	switch {
	case isRequest && request.IsCall():
		b.exchange(w, r, request)
		return
	case isRequest && request.Method == "notifications/cancelled":
		var params struct{ RequestID any }
		_ = json.Unmarshal(request.Params, &params) // then it names no call
		id, _ := jsonrpc.MakeID(params.RequestID)
		b.clients.cancel(r.Header.Get(sessionHeader), id)
	case isRequest && !slices.Contains([]string{"notifications/progress", "notifications/roots/list_changed"}, request.Method):
		// The handshake is the gateway's, and a call with no id is not a call.
	default:
		if s, err := b.session(r.Context()); err == nil {
			s.send(message)
		}
	}
	w.WriteHeader(http.StatusAccepted)
}

// exchange answers a call, and meanwhile passes on what the server sends. With
// no call it only does the latter.
func (b *backend) exchange(w http.ResponseWriter, r *http.Request, call *jsonrpc.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	var id jsonrpc.ID
	if call != nil {
		id = call.ID
	}
	s := b.clients.open(r.Header.Get(sessionHeader), id, cancel)
	if s == nil {
		http.Error(w, fmt.Sprintf("more requests are open than the limit of %d", maxStreams), http.StatusTooManyRequests)
		return
	}
	defer b.clients.close(s)

	out := replyWriter{w: w, token: b.g.token()}
	answer := make(chan *jsonrpc.Response, 1)
	if call == nil {
		out.event(": open\n\n")
	} else {
		if call.Method == "initialize" {
			w.Header().Set(sessionHeader, rand.Text())
		}
		go func() { answer <- b.answer(ctx, call) }()
	}
	tick := time.NewTicker(keepAlive)
	defer tick.Stop()
	for {
		select {
		case event := <-s.events:
			out.message(s.taken(event), false)
		case response := <-answer:
			for range len(s.events) {
				out.message(s.taken(<-s.events), false)
			}
			out.message(response, true)
			return
		case <-tick.C:
			out.event(": waiting\n\n")
		case <-r.Context().Done():
			return
		case <-b.g.ctx.Done():
			return
		}
	}
}

// urlPattern captures a URL's origin. The rest is kept from the agent, as a key
// in a path need not look like one.
var urlPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(https?://[^/\s"]*)[^\s"]*`) })

func (b *backend) answer(ctx context.Context, call *jsonrpc.Request) *jsonrpc.Response {
	var result json.RawMessage
	err := b.g.catch(func() (err error) {
		result, err = b.result(ctx, call)
		return err
	})
	if _, fromServer := err.(*jsonrpc.Error); err != nil && !fromServer { //nolint:errorlint // a wrapped one may quote the URL
		message := fmt.Sprintf("usher: MCP server %s: %s", b.entry.Name, b.entry.diagnostic(err.Error()))
		if f, ok := errors.AsType[Failure](err); ok {
			// The server's stderr is for the user, as it may hold secrets of its own.
			message = "usher: " + Failure{Server: f.Server, Cause: f.Cause}.Error()
		}
		err = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: urlPattern().ReplaceAllString(message, "$1")}
	}
	return &jsonrpc.Response{ID: call.ID, Result: result, Error: err}
}

func (b *backend) result(ctx context.Context, call *jsonrpc.Request) (json.RawMessage, error) {
	// A map matches keys exactly, as the server will.
	var params map[string]json.RawMessage
	_ = json.Unmarshal(call.Params, &params) // the server judges their shape
	if call.Method == "server/discover" {
		// This makes a newer client fall back to the handshake.
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "method not found"}
	}
	if call.Method == "tools/call" && b.entry.tools.active() {
		if !b.entry.tools.allows(params["name"]) {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "this tool is turned off in " + b.entry.source}
		}
		call.Params, _ = json.Marshal(params) // so that a repeated name cannot be read two ways
	}
	s, err := b.session(ctx)
	if err != nil {
		return nil, err
	}
	if call.Method == "initialize" {
		hello := maps.Clone(s.hello)
		if asked := params["protocolVersion"]; bytes.HasPrefix(asked, []byte(`"20`)) && bytes.Compare(asked, hello["protocolVersion"]) < 0 {
			hello["protocolVersion"] = asked
		}
		return json.Marshal(hello)
	}
	response, err := s.call(ctx, call.Method, call.Params)
	if expired(err) { // the server has not seen the call, so it is safe to repeat
		s.end(err)
		if s, err = b.session(ctx); err == nil {
			response, err = s.call(ctx, call.Method, call.Params)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case response.Error != nil:
		return nil, response.Error
	case call.Method == "tools/list" && b.entry.tools.active():
		return b.entry.tools.filter(response.Result)
	default:
		return response.Result, nil
	}
}

// A replyWriter answers in plain JSON unless something must be sent first.
type replyWriter struct {
	w         http.ResponseWriter
	token     string // a server that echoes it must not put it in the jail
	streaming bool
}

func (o *replyWriter) message(message jsonrpc.Message, last bool) {
	data, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return
	}
	if o.token != "" {
		data = bytes.ReplaceAll(data, []byte(o.token), []byte(redacted))
	}
	if last && !o.streaming {
		o.w.Header().Set("Content-Type", "application/json")
		_, _ = o.w.Write(data) // a client that has gone needs no answer
		return
	}
	o.event("event: message\ndata: " + string(data) + "\n\n")
}

func (o *replyWriter) event(text string) {
	o.streaming = true
	o.w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(o.w, text) // its request's context ends if the client has gone
	_ = http.NewResponseController(o.w).Flush()
}
