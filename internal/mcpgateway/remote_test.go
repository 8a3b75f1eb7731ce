package mcpgateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/rawjson"
	"github.com/usher/usher/internal/test/kit"
)

// wiki is an MCP server whose tools use each way of talking to a client.
func wiki(waiting *atomic.Int32) func(*http.Request) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "wiki"}, nil)
	add := func(name string, run func(context.Context, *mcp.CallToolRequest) string) {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(ctx context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: run(ctx, r)}}}, nil, nil
		})
	}
	add("page", func(context.Context, *mcp.CallToolRequest) string { return "the wiki's page" })
	add("echo", func(context.Context, *mcp.CallToolRequest) string { return "you are " + token })
	add("ask", func(ctx context.Context, r *mcp.CallToolRequest) string {
		answer, err := r.Session.Elicit(ctx, &mcp.ElicitParams{Message: "sure?"})
		if err != nil {
			return err.Error()
		}
		return answer.Action
	})
	add("wait", func(ctx context.Context, _ *mcp.CallToolRequest) string {
		waiting.Add(1)
		defer waiting.Add(-1)
		<-ctx.Done()
		return ""
	})
	return func(*http.Request) *mcp.Server { return server }
}

// guarded serves only requests that carry the credential.
func guarded(t *testing.T, credential string, handler http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+credential {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func remoteServer(name string, transport environment.Transport, address string) environment.Server {
	return environment.Server{Name: name, Transport: transport, URL: address, Headers: map[string]string{"Authorization": "Bearer ${COMMONLY_AGENT_TOKEN}"}}
}

func TestRemoteServersGetTheTokenAndTheAgentDoesNot(t *testing.T) {
	var waiting atomic.Int32
	for transport, handler := range map[environment.Transport]http.Handler{
		environment.HTTP: mcp.NewStreamableHTTPHandler(wiki(&waiting), nil),
		environment.SSE:  mcp.NewSSEHandler(wiki(&waiting), nil),
	} {
		t.Run(string(transport), func(t *testing.T) {
			r := newRig(t)
			r.sit(guarded(t, token, handler), token)
			r.open(remoteServer("wiki", transport, "${COMMONLY_API_URL}/mcp"))
			s := r.connect("wiki", &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &mcp.ElicitResult{Action: "decline"}, nil
			}})
			wantIn(t, use(t, s, "page", "{}"), "the wiki's page")
			wantIn(t, use(t, s, "echo", "{}"), "you are "+redacted)
			wantIn(t, use(t, s, "ask", "{}"), "decline")
			wantIn(t, use(t, s, "none", "{}"), "unknown tool")

			ctx, cancel := context.WithCancel(t.Context())
			go s.CallTool(ctx, &mcp.CallToolParams{Name: "wait"}) //nolint:errcheck // it is cancelled
			kit.Eventually(t, "the call to arrive", func() bool { return waiting.Load() == 1 })
			cancel()
			kit.Eventually(t, "the call to be cancelled", func() bool { return waiting.Load() == 0 })
		})
	}
}

func TestNothingFollowsAServerToAnotherOrigin(t *testing.T) {
	var strays atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer other.Close()
	mux := http.NewServeMux()
	mux.Handle("/away", http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	mux.Handle("/moved", http.RedirectHandler("/mcp", http.StatusTemporaryRedirect))
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(wiki(nil), nil))
	mux.HandleFunc("/sse", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: endpoint\ndata: %s\n\n", other.URL)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	own := guarded(t, token, mux)
	r := newRig(t)
	r.open(remoteServer("away", environment.HTTP, own+"/away"), remoteServer("sse", environment.SSE, own+"/sse"), remoteServer("moved", environment.HTTP, own+"/moved"))
	if got := r.reported(); strings.Count(got, "another origin") != 2 || strays.Load() > 0 {
		t.Errorf("%d requests strayed; reported: %s", strays.Load(), got)
	}
	wantIn(t, use(t, r.connect("moved", nil), "page", "{}"), "the wiki's page")
}

func TestRemoteFailuresAreNamedWithoutTheirQuery(t *testing.T) {
	own := guarded(t, "another token", nil)
	r := newRig(t)
	r.options.Layers = []policy.Layer{{Origin: policy.User, Rules: []policy.Rule{{Kind: policy.DenyHost, Target: "localhost", Source: "the test"}}}}
	r.open(remoteServer("locked", environment.HTTP, own+"/mcp?k=hush"), remoteServer("denied", environment.HTTP, strings.Replace(own, "127.0.0.1", "localhost", 1)))
	wantIn(t, r.reported(), "401 Unauthorized", "localhost is denied (the test)")
	wantNotIn(t, r.reported(), "hush", token)
}

func TestAForgottenSessionIsMadeAgain(t *testing.T) {
	var current atomic.Pointer[mcp.StreamableHTTPHandler]
	current.Store(mcp.NewStreamableHTTPHandler(wiki(nil), nil))
	own := guarded(t, token, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) }))
	r := newRig(t)
	r.open(remoteServer("wiki", environment.HTTP, own))
	s := r.connect("wiki", nil)
	current.Store(mcp.NewStreamableHTTPHandler(wiki(nil), nil))
	wantIn(t, use(t, s, "page", "{}"), "the wiki's page")
}

func TestToolsThatAreTurnedOffCannotBeListedOrCalled(t *testing.T) {
	own := guarded(t, token, mcp.NewStreamableHTTPHandler(wiki(nil), nil))
	r := newRig(t)
	r.open(remoteServer("wiki", environment.HTTP, own))
	r.g.backends[0].entry.tools = toolFilter{only: []string{"page", "e*"}, except: []string{"echo"}}
	s := r.connect("wiki", nil)
	if list, err := s.ListTools(t.Context(), nil); err != nil || len(list.Tools) != 1 {
		t.Errorf("got %+v, %v", list, err)
	}
	wantIn(t, use(t, s, "page", "{}"), "the wiki's page")
	wantIn(t, use(t, s, "echo", "{}"), "turned off")
}

func TestAWildcardTurnsOffAToolWithASlashInItsName(t *testing.T) {
	f := toolFilter{except: []string{"delete*", "repo/*"}}
	for name, want := range map[string]bool{"delete/all": false, "repo/a/b": false, "read/all": true} {
		if f.allows(rawjson.Encode(name)) != want {
			t.Errorf("%s: allowed should be %v", name, want)
		}
	}
}

func TestBadMessagesFromTheAgentAreRefused(t *testing.T) {
	r := newRig(t)
	r.open(r.server("a", nil))
	address := r.address("a")
	for body, want := range map[string]string{
		"{": "one JSON-RPC message", "[]": "one JSON-RPC message", strings.Repeat(" ", maxMessage+1): "limit of 16 MiB",
		"{\"jsonrpc\": \"2.0\", \"id\": \"x\",\n\"method\": \"ping\", \"params\": {\n}}": `"id":"x","result":{}`,
	} {
		response, err := http.Post(address, "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(response.Body)
		response.Body.Close()
		wantIn(t, string(got), want)
	}
}

// BenchmarkCall compares a tool call through the gateway with a direct one.
func BenchmarkCall(b *testing.B) {
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(wiki(nil), nil))
	defer upstream.Close()
	w := kit.NewWorld(b, kit.Self())
	sb, err := sandbox.Open(b.Context(), sandbox.Options{Workspace: w.Workspace, Environ: w.Env()})
	if err != nil {
		b.Fatal(err)
	}
	defer sb.Close()
	g, err := Open(b.Context(), Config{Agent: sb, Environ: w.Env(), Servers: []environment.Server{{Name: "wiki", Transport: environment.HTTP, URL: upstream.URL}}})
	if err != nil {
		b.Fatal(err)
	}
	defer g.Close()
	bridge := httptest.NewServer(g.backends[0])
	defer bridge.Close()
	for name, address := range map[string]string{"direct": upstream.URL, "gateway": bridge.URL} {
		b.Run(name, func(b *testing.B) {
			s, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(b.Context(), &mcp.StreamableClientTransport{Endpoint: address}, nil)
			if err != nil {
				b.Fatal(err)
			}
			defer s.Close()
			for b.Loop() {
				if _, err := s.CallTool(b.Context(), &mcp.CallToolParams{Name: "page"}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestTheAgentDoesNotLearnAServersAddressFromAFailure(t *testing.T) {
	const key = "0f8fad5b-d9cb-469f-a165-70867728950e" // some services put it in the path
	var down atomic.Bool
	handler := mcp.NewStreamableHTTPHandler(wiki(nil), nil)
	own := guarded(t, token, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	r := newRig(t)
	r.open(remoteServer("wiki", environment.HTTP, own+"/"+key+"/mcp"))
	s := r.connect("wiki", nil)
	down.Store(true)
	for range 2 { // the second may find the server stopped
		got := use(t, s, "page", "{}")
		wantIn(t, got, "usher: MCP server wiki", own)
		wantNotIn(t, got, key)
	}
}
