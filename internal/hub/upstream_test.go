package hub_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/test/kit"
)

// scriptedServer is an MCP server that answers a call with a stream of
// messages, in which ID stands for the call's.
func scriptedServer(t *testing.T, messages ...string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			ID     json.RawMessage
			Method string
		}
		if json.NewDecoder(r.Body).Decode(&request) != nil || request.ID == nil {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		replies := []string{`"id": ID, "error": {"code": -32601, "message": "no such method"}`}
		switch request.Method {
		case "initialize":
			replies = []string{`"id": ID, "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "scripted"}}`}
		case "tools/call":
			replies = messages
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, reply := range replies {
			fmt.Fprintf(w, "data: {\"jsonrpc\": \"2.0\", %s}\n\n", strings.ReplaceAll(reply, "ID", string(request.ID)))
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestAMalformedMessageOfAnMCPServerCostsOnlyItsCall(t *testing.T) {
	const good = `"id": ID, "result": {"content": [{"type": "text", "text": "list_issues bug"}]}`
	process := startHub(t, kit.NewWorld(t, kit.Self()), "--open-registration")
	h := newProcessTeam(process)
	setup := process.Await(`/setup/\w{32}`)[len("/setup/"):]
	h.Do("POST /api/auth/register", signUp, "admin", "setupToken", setup)
	admin := h.Login("admin")
	for _, c := range []struct {
		messages      []string
		want, outcome string
	}{
		{[]string{`"method": "notifications/elicitation/complete"`, good}, "list_issues bug", "ok"},
		{[]string{`"id": ID, "result": {"inputRequests": {"a": null}}`}, "upstream_failed", "error"},
		{[]string{`"id": ID, "result": {"content": [null]}`}, "upstream_failed", "error"},
		{[]string{`"id": ID, "result": ` + strings.Repeat("[", 1<<19)}, "upstream_failed", "error"},
		{[]string{good}, "list_issues bug", "ok"},
	} {
		id := admin.Do("POST /api/connections", `{"name": "tracker", "url": %q}`, scriptedServer(t, c.messages...)).Get("connectionId")
		grant := h.lend(time.Hour, `"writeMode": "write"`)
		call(t, broker(t, h.alpha, grant), "list_issues", c.want)
		expect(t, h.owner.Do("GET /api/grants/"+grant+"/calls", ""), "calls.0.outcome", c.outcome)
		admin.Do("DELETE /api/connections/"+id, "")
	}
}
