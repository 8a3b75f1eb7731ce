package up_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/hubtest"
	"github.com/usher/usher/internal/test/kit/model"
)

func TestARealAgentUsesALentToolAndTheHubsOwn(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	tracker := mcp.NewServer(&mcp.Implementation{Name: "tracker"}, nil)
	mcp.AddTool(tracker, &mcp.Tool{Name: "list_issues"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "three open issues"}}}, nil, nil
	})
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tracker }, nil))
	t.Cleanup(upstream.Close)
	m := model.Start(t)
	w := kit.NewWorld(t, kit.Self())
	w.Vars = append(m.Env("made-up-key"), agents.Path())
	hubtest.Start(t, w.Command("up")).Await(linkPattern)

	owner := savedLogin(t, w)
	pod := owner.Do("GET /api/pods", "").Get("0._id")
	owner.Do("POST /api/connections", `{"name": "tracker", "url": %q}`, upstream.URL)
	owner.Do("POST /api/grants", `{"connectionId": "tracker", "target": {"kind": "pod", "id": %q}, "tools": ["list_issues"], "writeMode": "write", "expiresAt": %q}`,
		pod, time.Now().Add(time.Hour).Format(time.RFC3339))
	kit.Eventually(t, "the grant reaches the seat", func() bool {
		seat := owner.Do("GET /api/machines", "").Value("machines.0.agentStates.0.enforced.mcp")
		return strings.Contains(fmt.Sprint(seat), "commonly-grant-broker")
	})

	m.Add(model.Tool("list_issues", "{}"), model.Tool("commonly_post_message", fmt.Sprintf(`{"podId": %q, "content": "There are three."}`, pod)), model.Text("I have posted."))
	owner.Say(pod, "@claude how many issues are open?")
	kit.Eventually(t, "the turn ends", func() bool {
		return strings.Contains(owner.Do("GET /metrics", "").Body, "\nusher_hub_events_open 0\n")
	})
	if last := owner.Do("GET /api/messages/"+pod+"?limit=1", ""); last.Get("0.content") != "There are three." || last.Get("0.username") != "claude" {
		t.Errorf("the last message is %s", last.Body)
	}
	asked := m.Last()
	if !strings.Contains(asked.Results[0], "three open issues") || slices.ContainsFunc(asked.Tools, func(name string) bool { return strings.HasSuffix(name, "create_task") }) {
		t.Errorf("the model got %q, and was offered %v", asked.Results, asked.Tools)
	}
}
