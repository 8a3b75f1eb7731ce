package hub_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

func TestBadInputIsRefusedByTheNameOfItsField(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	patch, grant := "PATCH /api/registry/pods/"+h.pod+"/agents/alpha", `{"target": {"kind": "pod", "id": "x"}, "tools": ["t"], `
	for _, c := range []struct {
		who                hubtest.Client
		route, body, field string
	}{
		{h.Client, "POST /api/auth/register", `{"username": "a b"}`, "username"},
		{h.Client, "POST /api/auth/register", `{"username": "guest", "email": "nowhere"}`, "email"},
		{h.Client, "POST /api/auth/register", `{"username": "guest", "email": "guest@example.com", "password": "short"}`, "password"},
		{h.owner, "POST /api/pods", `{"name": `, "body"},
		{h.owner, "POST /api/pods", `{"name": 7}`, "name"},
		{h.owner, "POST /api/pods", `{"name": "x", "type": "agent-dm"}`, "type"},
		{h.owner, "POST /api/pods/" + h.pod + "/visibility", `{"tier": "secret"}`, "tier"},
		{h.owner, "POST /api/messages/" + h.pod, `{"content": " "}`, "content"},
		{h.owner, "POST /api/messages/" + h.pod, `{"content": "\u0000"}`, "content"},
		{h.owner, "POST /api/messages/" + h.pod, `{"content": "` + strings.Repeat("x", core.MaxMessage+1) + `"}`, "content"},
		{h.owner, "POST /api/messages/" + h.pod, `{"content": "x", "replyToMessageId": 999}`, "replyToMessageId"},
		{h.owner, "GET /api/messages/" + h.pod + "?limit=many", "", "limit"},
		{h.owner, "POST /api/registry/install", `{"agentName": "../up", "podId": "x"}`, "agentName"},
		{h.owner, "POST /api/registry/install", `{"agentName": "ok", "instanceId": "a/b", "podId": "x"}`, "instanceId"},
		{h.owner, patch, `{"config": []}`, "config"},
		{h.owner, patch, `{"config": {"runtime": {"adapter": "/bin/sh"}}}`, "config.runtime.adapter"},
		{h.owner, patch, `{"config": {"runtime": {"model": "--help"}}}`, "model"},
		{h.owner, patch, `{"config": {"environment": {"sandbox": {"trust": "internal"}}}}`, "sandbox.trust"},
		{h.owner, patch, `{"config": {"environment": {"mcp": [{"name": "x", "transport": "http"}]}}}`, "mcp[0]"},
		{h.owner, "POST /api/machines", `{"name": ""}`, "name"},
		{h.owner, "POST /api/agent-binding/request", `{"agentName": 1}`, "agentName"},
		{h.owner, "POST /api/grants", grant + `"writeMode": "write-with-confirm"}`, "writeMode"},
		{h.owner, "POST /api/grants", grant + `"writeMode": "read", "expiresAt": "2001-01-01T00:00:00Z"}`, "expiresAt"},
		{h.alpha, poll + "&waitMs=-1", "", "waitMs"},
		{h.alpha, "POST " + runtime + "/messages/first/claim", `{"podId": "x"}`, "id"},
		{h.alpha, "POST " + runtime + "/pods/" + h.pod + "/uploads", `{}`, "file"},
	} {
		c.who.Refused(http.StatusBadRequest, `"field":"`+c.field, c.route, c.body)
	}
}

func TestARequestPastItsLimitIsRefusedWhetherOrNotItsLengthIsKnown(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	message := []byte(`{"content": "` + strings.Repeat("x", core.MaxRequest) + `"}`)
	file, formType := uploadBody("big", "text/plain", make([]byte, core.MaxUpload+1))
	for _, announce := range []func([]byte) io.Reader{
		func(b []byte) io.Reader { return bytes.NewReader(b) },
		func(b []byte) io.Reader { return io.MultiReader(bytes.NewReader(b)) },
	} {
		expect(t, h.owner.Send("POST /api/messages/"+h.pod, "application/json", announce(message)), "code", "too_large", "message", "The request is larger than the limit of 1 MiB")
		expect(t, h.alpha.Send("POST "+runtime+"/pods/"+h.pod+"/uploads", formType, announce(file.Bytes())), "message", "The request is larger than the limit of 25 MiB")
	}
}

func TestAnUploadComesBackWholeAndNeverAsAPage(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		page := append([]byte("<script>alert(1)</script>\xff"), make([]byte, 2<<20)...)
		stored := upload(h.alpha, "POST "+runtime+"/pods/"+h.pod+"/uploads", "../page.html", "text/html", page)
		got := h.owner.Do("GET "+stored.Get("url"), "")
		if got.Body != string(page) || got.Header.Get("Content-Type") != "application/octet-stream" || got.Header.Get("Content-Disposition") != "attachment; filename=page.html" {
			t.Errorf("got %d bytes, with %v", len(got.Body), got.Header)
		}
		expect(t, h.alpha.Do("GET "+runtime+"/pods/"+h.pod+"/files/"+stored.Get("fileName")+"/content", ""), "content", "", "note", "This file is not text.")
	})
}

func TestHealthAndMetricsFollowTheHubsState(t *testing.T) {
	db := hubtest.Postgres(t)
	h := newTeam(t, db, core.Config{})
	h.owner.Say(h.pod, "@alpha ping")
	expect(t, h.Do("GET /healthz", ""), "status", "ok")
	metrics := h.Do("GET /metrics", "").Body
	for _, line := range []string{
		`usher_hub_requests_total{route="POST /api/messages/{pod}",code="200"} 1`, "usher_hub_events_open 1", "usher_hub_seats 1",
		`usher_hub_request_duration_seconds_bucket{route="POST /api/messages/{pod}",le="+Inf"} 1`,
	} {
		if !strings.Contains(metrics, "\n"+line+"\n") {
			t.Errorf("no %s in:\n%s", line, metrics)
		}
	}
	cut := strings.LastIndex(db, "/") + 1
	must(t, hubtest.Exec(db[:cut]+"postgres", "DROP DATABASE "+db[cut:]+" WITH (FORCE)"))
	h.Refused(http.StatusServiceUnavailable, "database unavailable", "GET /healthz", "")
	h.Refused(http.StatusOK, "usher_hub_database_up 0", "GET /metrics", "")
	h.alpha.Refused(http.StatusInternalServerError, "its log has the cause", poll, "") // not 401, which would stop the seat
}
