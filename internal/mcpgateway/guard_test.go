package mcpgateway

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/rawjson"
)

// post sends a message from inside the agent's sandbox, and returns the reply
// with its status.
func (r *rig) post(address, message string, headers ...string) string {
	r.t.Helper()
	argv := []string{"curl", "-sS", "--noproxy", "*", "-w", " status %{http_code}", "-d", message, address}
	for _, header := range append(headers, "Content-Type: application/json", "Accept: application/json, text/event-stream") {
		argv = append(argv, "-H", header)
	}
	result, err := r.sb.Run(r.t.Context(), sandbox.Command{Argv: argv}, 1<<20)
	if err != nil {
		r.t.Fatal(err)
	}
	return string(result.Stdout) + string(result.Stderr)
}

const ping = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}`

func TestOnlyTheAgentsOwnRequestsAreServed(t *testing.T) {
	r := newRig(t)
	r.open(r.server("plain", nil), environment.Shipped())
	servers := r.g.Servers()
	if len(servers) != 2 {
		t.Fatalf("serving %v\n%s", servers, r.reported())
	}
	for i, server := range servers {
		u, _ := url.Parse(server.URL)
		other, _ := url.Parse(servers[1-i].URL)
		origin := "http://" + u.Host
		wantIn(t, r.post(server.URL, ping), `"result"`, "status 200")
		wantIn(t, r.post(origin, ping), "status 404")
		wantIn(t, r.post(origin+other.Path, ping), "status 404")
		for _, header := range []string{"Origin: https://site.example", "Origin: null", "Origin: http://127.0.0.1:1", "Host: site.example:" + u.Port()} {
			wantIn(t, r.post(server.URL, ping, header), "status 403")
		}
		wantNotIn(t, r.Must("log", "--json")+r.Must("ps", "--json")+r.reported(), strings.TrimPrefix(u.Path, "/"))
	}
	r.g.Close()
	wantIn(t, r.post(servers[1].URL, ping), "status 404")
}

// A faultyLink panics in one direction.
type faultyLink struct{ onRead bool }

func (l faultyLink) Read(ctx context.Context) (jsonrpc.Message, error) {
	if l.onRead {
		panic("while reading")
	}
	<-ctx.Done()
	return nil, ctx.Err()
}
func (faultyLink) Write(context.Context, jsonrpc.Message) error { panic("while calling") }
func (faultyLink) Close() error                                 { return nil }

func TestAPanicCostsOneRequestAndIsLogged(t *testing.T) {
	r := newRig(t)
	r.open(environment.Shipped())
	tools := r.g.builtin.handler()
	r.seat.Client = nil // which every tool that calls the instance needs
	builtin, err := r.g.publish(tools)
	if err != nil {
		t.Fatal(err)
	}
	wantIn(t, r.post(builtin, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"commonly_list_pods"}}`), "a bug in usher")
	wantIn(t, r.post(builtin, ping), `"result"`)

	address, err := r.g.publish(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("while serving") }))
	if err != nil {
		t.Fatal(err)
	}
	wantIn(t, r.post(address, ping), "a bug in usher", "status 500")

	ready := make(chan struct{})
	close(ready)
	b := &backend{g: r.g, entry: &entry{}, current: &attempt{ready: ready, session: r.g.newSession(t.Context(), faultyLink{}, nil)}}
	wantIn(t, b.answer(t.Context(), &jsonrpc.Request{Method: "ping"}).Error.Error(), "a bug in usher")

	s := r.g.newSession(t.Context(), faultyLink{onRead: true}, nil)
	<-s.gone
	wantIn(t, context.Cause(s.ended).Error(), "a bug in usher")
	wantIn(t, r.Must("log", "--json"), "nil pointer", "while serving", "while calling", "while reading", "guard_test.go")
}

func TestAClientThatDoesNotReadHoldsBoundedMemory(t *testing.T) {
	var c clients
	s := c.open("client", jsonrpc.ID{}, nil)
	large := &jsonrpc.Request{Params: make([]byte, maxMessage/2)}
	for range maxBacklog {
		c.notify(large)
	}
	if len(s.events) != 2 {
		t.Fatalf("%d messages wait", len(s.events))
	}
	s.taken(<-s.events)
	if !s.offer(large) {
		t.Error("reading made no room")
	}
}

func FuzzMessages(f *testing.F) {
	for _, seed := range []string{`null`, `{"podId":null,"limit":1,"content":7}`, `{"tools":[null,{"name":null},{"name":"secret"}]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		_, _ = jsonrpc.DecodeMessage(raw)
		for _, tool := range tools() {
			if args, err := tool.read(raw); err == nil && !json.Valid(rawjson.Encode(args)) {
				t.Errorf("%s took %q", tool.name, raw)
			}
		}
		list, _ := toolFilter{except: []string{"secret"}}.filter(raw)
		var page struct{ Tools []map[string]json.RawMessage }
		_ = json.Unmarshal(list, &page)
		for _, tool := range page.Tools {
			if string(tool["name"]) == `"secret"` {
				t.Errorf("%q still lists it", list)
			}
		}
	})
}
