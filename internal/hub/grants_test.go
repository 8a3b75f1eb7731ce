package hub_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

const trackerToken = "made-up-tracker-token"

// tracker is an MCP server that counts the calls that reach it.
func tracker(t *testing.T) (url string, calls *atomic.Int32) {
	type query struct {
		Label string `json:"label"`
	}
	calls, server := new(atomic.Int32), mcp.NewServer(&mcp.Implementation{Name: "tracker"}, nil)
	for name, readOnly := range map[string]bool{"list_issues": true, "list_secrets": true, "close_issue": false} {
		mcp.AddTool(server, &mcp.Tool{Name: name, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}},
			func(_ context.Context, _ *mcp.CallToolRequest, q query) (*mcp.CallToolResult, any, error) {
				calls.Add(1)
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name + " " + q.Label}}}, nil, nil
			})
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+trackerToken {
			t.Errorf("the server was sent %q", r.Header.Get("Authorization"))
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(upstream.Close)
	return upstream.URL, calls
}

func (h team) connect(url string) {
	h.admin().Do("POST /api/connections", `{"name": "tracker", "url": %q, "token": %q}`, url, trackerToken)
}

func (h team) lend(life time.Duration, terms string) string {
	return h.owner.Do("POST /api/grants", `{"connectionId": "tracker", "target": {"kind": "pod", "id": %q}, "tools": ["list_issues", "close_issue"], "expiresAt": %q, %s}`,
		h.pod, time.Now().Add(life).Format(time.RFC3339Nano), terms).Get("grantId")
}

type withToken string

func (token withToken) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

func broker(t *testing.T, agent hubtest.Client, grant string) *mcp.ClientSession {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: agent.URL + "/api/mcp/grants/" + grant, HTTPClient: &http.Client{Transport: withToken(agent.Token)}}, nil)
	must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return session
}

func call(t *testing.T, session *mcp.ClientSession, tool, want string) string {
	t.Helper()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: map[string]string{"label": "bug"}})
	must(t, err)
	text := result.Content[0].(*mcp.TextContent).Text
	if !strings.Contains(text, want) || result.IsError == (want == tool+" bug") {
		t.Errorf("%s gave %q (an error: %v), want %q", tool, text, result.IsError, want)
	}
	return text
}

func TestAGrantLendsOnlyItsToolsToItsAudienceWhileItLasts(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		url, calls := tracker(t)
		h.connect(url)
		grant := h.lend(time.Hour, `"writeMode": "read"`)
		reading := broker(t, h.alpha, grant)
		tools, err := reading.ListTools(t.Context(), nil)
		if must(t, err); len(tools.Tools) != 1 || tools.Tools[0].Name != "list_issues" {
			t.Errorf("offered %v", tools.Tools)
		}
		call(t, reading, "list_issues", "list_issues bug")
		call(t, reading, "list_secrets", "tool_not_allowed")
		call(t, reading, "close_issue", "write_mode_not_allowed")
		call(t, broker(t, h.owner.Agent(h.pod, "latecomer"), grant), "list_issues", "not_in_audience")
		call(t, broker(t, h.alpha, "grant_none"), "list_issues", "grant_not_found")
		expect(t, h.owner.Do("POST /api/grants/"+grant+"/revoke", ""), "revoked", "1")
		call(t, reading, "list_issues", "grant_revoked")
		expect(t, h.owner.Do("GET /api/grants/"+grant+"/calls", ""), "counts.ok", "1", "counts.refused", "4")

		writing := broker(t, h.alpha, h.lend(time.Hour, `"writeMode": "write", "budget": {"calls": 1, "windowMs": 3600000}`))
		call(t, writing, "close_issue", "close_issue bug")
		call(t, writing, "close_issue", "budget_exhausted")
		h.owner.Do("DELETE /api/registry/agents/alpha/pods/"+h.pod, "")
		call(t, writing, "list_issues", "not_in_audience")
		if calls.Load() != 2 {
			t.Errorf("%d calls reached the server, want 2", calls.Load())
		}
		if listed := h.owner.Do("GET /api/connections", "").Body; strings.Contains(listed, trackerToken) || strings.Contains(listed, url) {
			t.Errorf("a member sees %s", listed)
		}
	})
}

func TestAGrantIsInTheSeatsEnvironmentUntilItEnds(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		url, _ := tracker(t)
		h.connect(url)
		daemon, _, uuid := machine(h.owner, "one")
		h.owner.Do("POST /api/agent-binding/request", `{"agentName": "alpha", "machineId": %q}`, uuid)
		held := h.holdAssigned(daemon)
		grant := h.lend(time.Hour, `"writeMode": "read"`)
		const entry = "agents.0.environment.mcp.0."
		lasting := <-held
		expect(t, lasting, entry+"name", "commonly-grant-broker", entry+"transport", "http",
			entry+"url", "${COMMONLY_API_URL}/api/mcp/grants/"+grant, entry+"headers.Authorization", "Bearer ${COMMONLY_AGENT_TOKEN}")
		expect(t, h.alpha.Do("GET "+runtime+"/grant-brokers?adapter=claude", ""), "servers.0.url", lasting.Get(entry+"url"))

		brief := h.lend(3*time.Second, `"writeMode": "read"`)
		list := daemon.Do(assigned, "")
		if list.Body != lasting.Body { // unless it has expired already
			expect(t, list, "agents.0.environment.mcp.1.name", "commonly-grant-broker-"+brief)
			list = daemon.Do(assigned+"?waitMs=50000&revision="+list.Get("revision"), "")
		}
		expect(t, list, "agents.0.environment.mcp.#", "1")
		call(t, broker(t, h.alpha, brief), "list_issues", "grant_expired")

		held = h.holdAssigned(daemon)
		h.owner.Do("DELETE /api/grants/"+grant, "")
		expect(t, <-held, "agents.0.environment", "")
	})
}

func TestTheBrokerFollowsNoRedirectAndKeepsTheCauseFromTheAgent(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	target, calls := tracker(t)
	moved := httptest.NewServer(http.RedirectHandler(target, http.StatusTemporaryRedirect))
	defer moved.Close()
	h.connect(moved.URL)
	text := call(t, broker(t, h.alpha, h.lend(time.Hour, `"writeMode": "write"`)), "list_issues", "upstream_failed")
	if calls.Load() > 0 || strings.Contains(text, "127.0.0.1") || !strings.Contains(h.log.String(), "refused a redirect") {
		t.Errorf("%d calls got through, and the agent was told %s", calls.Load(), text)
	}
}

func TestTheBrokerLogsAFaultOfTheDatabase(t *testing.T) {
	db := hubtest.Postgres(t)
	h := newTeam(t, db, core.Config{})
	url, _ := tracker(t)
	h.connect(url)
	session := broker(t, h.alpha, h.lend(time.Hour, `"writeMode": "write"`))
	must(t, hubtest.Exec(db, `ALTER TABLE connections RENAME TO lost`))
	_, err := session.ListTools(t.Context(), nil)
	call(t, session, "list_issues", "its log has the cause")
	if n := strings.Count(h.log.String(), "does not exist"); err == nil || n != 2 {
		t.Errorf("the list gave %v, and the log has %d of 2 causes", err, n)
	}
}
