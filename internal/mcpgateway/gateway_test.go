package mcpgateway

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit"
)

const token = "cm_agent_made_up_token"

// A rig is an agent's sandbox with a gateway beside it.
type rig struct {
	*kit.World
	t       *testing.T
	options sandbox.Options
	seat    *Seat
	sb      *sandbox.Sandbox
	g       *Gateway

	mu       sync.Mutex
	failures []string
}

func newRig(t *testing.T) *rig {
	r := &rig{World: kit.NewWorld(t, kit.Self()), t: t}
	r.sit("https://instance.example", token)
	return r
}

func (r *rig) sit(instance, token string) {
	client, err := commonly.New(instance, token)
	if err != nil {
		r.t.Fatal(err)
	}
	r.seat = &Seat{Key: "seat", Client: client, Token: token}
}

func (r *rig) open(servers ...environment.Server) {
	r.t.Helper()
	r.options.Workspace, r.options.Environ = r.Workspace, r.Env()
	var err error
	if r.sb, err = sandbox.Open(r.t.Context(), r.options); err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { r.sb.Close() })
	r.g, err = Open(r.t.Context(), Config{Agent: r.sb, Servers: servers, Seat: r.seat, Environ: r.Env(), Report: func(f Failure) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.failures = append(r.failures, f.Error())
	}})
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { r.g.Close() })
}

func (r *rig) reported() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.failures, "\n")
}

// address serves a server's handler where the test can reach it.
func (r *rig) address(name string) string {
	r.t.Helper()
	var handler http.Handler
	if i := slices.IndexFunc(r.g.backends, func(b *backend) bool { return b.entry.Name == name }); i >= 0 {
		handler = r.g.backends[i]
	} else {
		handler = r.g.builtin.handler()
	}
	server := httptest.NewServer(handler)
	r.t.Cleanup(server.Close)
	return server.URL
}

func (r *rig) connect(name string, options *mcp.ClientOptions) *mcp.ClientSession {
	r.t.Helper()
	s, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(r.t.Context(), &mcp.StreamableClientTransport{Endpoint: r.address(name)}, nil)
	if err != nil {
		r.t.Fatalf("%v\n%s", err, r.reported())
	}
	r.t.Cleanup(func() { s.Close() })
	return s
}

// use returns a tool's text, or its error.
func use(t *testing.T, s *mcp.ClientSession, tool, args string) string {
	t.Helper()
	result, err := s.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)})
	if err != nil {
		return "failed: " + err.Error()
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return "error: " + text
	}
	return text
}

func probe(t *testing.T, s *mcp.ClientSession, script string) string {
	t.Helper()
	return use(t, s, "probe", fmt.Sprintf(`{"script":%q}`, script))
}

// installProbe puts the probe server in a directory, and returns its path.
func installProbe(w *kit.World, dir string) string {
	w.T.Helper()
	script, err := os.ReadFile("testdata/server.sh")
	if err != nil {
		w.T.Fatal(err)
	}
	w.Mkdir(dir)
	return write(w.T, dir+"/server.sh", string(script))
}

func (r *rig) server(name string, env map[string]string) environment.Server {
	return environment.Server{Name: name, Command: []string{installProbe(r.World, r.Root+"/servers")}, Env: env}
}

func wantIn(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in: %s", part, got)
		}
	}
}

func wantNotIn(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(got, part) {
			t.Errorf("%q is in: %s", part, got)
		}
	}
}
