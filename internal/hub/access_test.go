package hub_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

// private is in every name and text of the private pod, and inner in what only
// the seat's installer and an admin may see.
const private, inner = "private-words", "inner-words"

// A scene is a database with one of everything, and a caller of each kind.
type scene struct {
	t        *testing.T
	snapshot []byte
	words    words
	bearer   map[string]string // each caller's token on the API
	cookie   map[string]string // and in the console

	server   *hub.Server
	mux      *http.ServeMux
	patterns []string
}

func (s *scene) Handle(pattern string, handler http.Handler) {
	s.mux.Handle(pattern, handler)
	s.patterns = append(s.patterns, pattern)
}

func newScene(t *testing.T) *scene {
	db := hubtest.SQLite(t)
	h := serve(t, db, core.Config{OpenRegistration: true})
	admin, installer, member, outsider := h.admin(), h.Register("installer"), h.Register("member"), h.Register("outsider")
	pod := installer.Pod(private, member)
	agent, otherAgent := installer.Agent(pod, "alpha"), outsider.Agent(outsider.Pod("Other"), "beta")
	daemon, machineID, machineUUID := machine(installer, "one")
	otherDaemon, _, _ := machine(outsider, "two")
	installed := "/api/registry/pods/" + pod + "/agents/alpha"
	installer.Do("PATCH "+installed, `{"config": {"environment": {"workspace": {"path": "/srv/%s"}}}}`, inner)
	installer.Do("POST /api/agent-binding/request", `{"agentName": "alpha", "machineId": %q}`, machineUUID)
	daemon.Do("POST /api/agent-binding/adopt", `{"agentName": "alpha"}`)
	daemon.Do("POST /api/machines/"+machineID+"/heartbeat", `{"agents": [{"agentName": "alpha", "state": "running", "lastError": %q}]}`, inner)
	members := installer.Do("GET /api/pods/"+pod, "")
	expiry := time.Now().Add(time.Hour).Format(time.RFC3339)
	server, _ := tracker(t)
	installer.Do("POST /api/pods/"+pod+"/invites", "")
	installer.Say(pod, "@alpha go on")
	turn := agent.Do("GET "+runtime+"/events", "").Get("events.0._id")
	agent.Do("PUT "+runtime+"/turns/"+turn, `{"state": "failed", "undoable": true, "changes": {"files": [{"path": %q, "patch": %[1]q}]}}`, private)
	connection := admin.Do("POST /api/connections", `{"name": "tracker", "url": %q, "token": %q}`, server, trackerToken).Get("connectionId")
	grant := fmt.Sprintf(`{"connectionId": %q, "target": {"kind": "pod", "id": %q}, "tools": [%q], "writeMode": "read", "expiresAt": %q}`, connection, pod, private, expiry)
	s := &scene{t: t, words: words{
		"{turn}": turn, "{pod-invite}": installer.Do("GET /api/pods/"+pod+"/invites", "").Get("invites.0.id"),
		"{pod}": pod, "{member}": members.Get("members.1._id"), "{seat}": members.Get("members.2._id"), "{machine}": machineID, "{uuid}": machineUUID,
		"{message}": installer.Say(pod, private), "{invite}": installer.Do("POST /api/pods/"+outsider.Pod("Lobby", installer)+"/invites", "").Get("token"),
		"{file}":  upload(agent, "POST "+runtime+"/pods/"+pod+"/uploads", private, "text/plain", []byte(private)).Get("fileName"),
		"{token}": installer.Do("GET "+installed+"/runtime-tokens", "").Get("tokens.0.id"), "{connection}": connection,
		"{new-grant}": grant, "{grant}": installer.Do("POST /api/grants", grant).Get("grantId"), "{password}": hubtest.Password, "{url}": h.URL,
		"{code}": h.Do("POST /api/auth/device/start", `{"clientName": "cli", "hostname": "laptop"}`).Get("userCode"),
	}}
	s.bearer = map[string]string{
		"nobody": "", "junk": "junk", "admin": admin.Token, "installer": installer.Token, "member": member.Token, "outsider": outsider.Token,
		"agent": agent.Token, "other-agent": otherAgent.Token, "daemon": daemon.Token, "other-daemon": otherDaemon.Token, "invite": s.words["{invite}"],
	}
	s.cookie = map[string]string{"crossed": installer.Token}
	for name, token := range s.bearer {
		s.cookie[name] = token
		if c, err := h.server.Authenticate(t.Context(), store.LoginToken, token); err == nil {
			s.cookie[name], err = h.server.SignIn(t.Context(), c.User, store.SessionToken, "", 0)
			must(t, err)
			s.words["{"+name+"-login}"] = c.Token.ID
		}
	}
	s.bearer["crossed"] = s.cookie["installer"] // the right person, with the wrong kind of token
	link, err := h.server.NewLink(t.Context(), "outsider")
	must(t, err)
	s.words["{link}"] = link
	file := hubtest.SQLite(t)
	must(t, hub.Backup(t.Context(), db, file))
	s.snapshot, err = os.ReadFile(file)
	must(t, err)
	s.reset()
	t.Cleanup(func() { must(t, s.server.Close()) })
	return s
}

// reset undoes whatever the last request changed.
func (s *scene) reset() {
	if s.server != nil {
		must(s.t, s.server.Close())
	}
	db := hubtest.SQLite(s.t)
	must(s.t, os.WriteFile(db, s.snapshot, 0o600))
	var err error
	s.server, err = hub.Open(s.t.Context(), hub.Config{Listen: "127.0.0.1:0", DB: db, Log: slog.New(slog.DiscardHandler)})
	must(s.t, err)
	s.mux, s.patterns = http.NewServeMux(), nil
	s.server.Routes(s)
}

// request shows all that a caller has: its bearer token, its cookie and its form token.
func (s *scene) request(row access, caller string) *http.Request {
	method, path, _ := strings.Cut(s.words.fill(row.route), " ")
	body, contentType := s.words.fill(row.body), "application/json"
	csrf := fmt.Sprintf("%x", sha256.Sum256([]byte("csrf "+s.cookie[caller])))
	switch {
	case strings.HasSuffix(path, "/uploads"), row.route == "POST /pods/{pod}/files":
		form, formType := uploadBody("note.txt", "text/plain", nil, "csrf", csrf)
		body, contentType = form.String(), formType
	case !strings.HasPrefix(path, "/api/"):
		body, contentType = "csrf="+csrf+"&"+body, "application/x-www-form-urlencoded"
	}
	req := httptest.NewRequest(method, path, strings.NewReader(body))
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("Accept", "application/json, text/event-stream")
	req.Header.Set("Authorization", "Bearer "+s.bearer[caller])
	req.AddCookie(&http.Cookie{Name: "usher_session", Value: s.cookie[caller]})
	return req
}

func (s *scene) send(req *http.Request) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	s.mux.ServeHTTP(reply, req)
	return reply
}

// status returns what a row wants for a caller. A later entry beats an earlier one.
func (row access) status(caller string) int {
	groups := map[string]string{"all": caller, "people": "admin installer member outsider", "members": "installer member", "managers": "installer admin", "agents": "agent other-agent", "daemons": "daemon other-daemon"}
	status := http.StatusUnauthorized
	if !strings.Contains(row.route, " /api/") && strings.HasPrefix(row.route, "GET") {
		status = http.StatusSeeOther // to the login page
	}
	for entry := range strings.FieldsSeq(row.want) {
		if who, code, _ := strings.Cut(entry, "="); who == caller || strings.Contains(" "+groups[who]+" ", " "+caller+" ") {
			status, _ = strconv.Atoi(code)
		}
	}
	return status
}

func TestEveryRouteWithEveryKindOfCaller(t *testing.T) {
	s := newScene(t)
	tried := make(map[string]bool)
	for _, row := range accessTable {
		for caller := range s.bearer {
			req := s.request(row, caller)
			reply := s.send(req)
			tried[req.Pattern] = true
			if want := row.status(caller); reply.Code != want {
				t.Errorf("%s as %s: got %d, want %d: %.200s", row.route, caller, reply.Code, want, reply.Body)
			}
			if !strings.Contains(" installer member agent admin ", " "+caller+" ") && strings.Contains(reply.Body.String(), private) {
				t.Errorf("%s shows the private pod to %s", row.route, caller)
			}
			if !strings.Contains(" installer admin daemon ", " "+caller+" ") && strings.Contains(reply.Body.String(), inner) {
				t.Errorf("%s shows the seat's environment or report to %s", row.route, caller)
			}
			if reply.Code < http.StatusBadRequest && (req.Method != http.MethodGet || strings.Contains(row.route, "/link/")) {
				s.reset()
			}
		}
	}
	for _, pattern := range s.patterns {
		if !tried[pattern] {
			t.Errorf("the table has no row for %s", pattern)
		}
	}
}

// A lateBody calls before when the hub first reads it.
type lateBody struct {
	io.ReadCloser
	before func()
}

func (b lateBody) Read(p []byte) (int, error) {
	b.before()
	return b.ReadCloser.Read(p)
}

func TestARequestWhoseTokenIsRevokedOnTheWayChangesNothing(t *testing.T) {
	s, tried := newScene(t), 0
	for _, row := range accessTable {
		callers := []string{"installer", "agent", "daemon"}
		i := slices.IndexFunc(callers, func(name string) bool { return row.status(name) < http.StatusBadRequest })
		if i < 0 || row.status("nobody") < http.StatusBadRequest || strings.Contains(row.route, "/mcp/") { // that row only lists tools
			continue
		}
		req, revoked := s.request(row, callers[i]), false
		req.Body = lateBody{req.Body, sync.OnceFunc(func() {
			must(t, s.server.LockOut(t.Context(), "installer"))
			revoked = true
		})}
		if reply := s.send(req); revoked {
			if tried++; reply.Code < http.StatusBadRequest {
				t.Errorf("%s as %s: got %d", row.route, callers[i], reply.Code)
			}
		}
		if req.Method != http.MethodGet {
			s.reset()
		}
	}
	if tried < 40 {
		t.Errorf("only %d routes read a body", tried)
	}
}

func TestEveryFormNeedsItsTokenAndTheConsolesOrigin(t *testing.T) {
	s := newScene(t)
	for _, row := range accessTable {
		if !strings.HasPrefix(row.route, "POST") || strings.Contains(row.route, " /api/") {
			continue
		}
		borrowed := s.request(row, "member")
		borrowed.Header.Set("Cookie", "usher_session="+s.cookie["installer"])
		otherPort := s.request(row, "installer")
		otherPort.Header.Set("Sec-Fetch-Site", "same-site")
		otherSite := s.request(row, "nobody")
		otherSite.Header.Set("Origin", "https://elsewhere.example")
		for what, req := range map[string]*http.Request{"another session's token": borrowed, "another port": otherPort, "another site": otherSite} {
			if reply := s.send(req); reply.Code != http.StatusForbidden || !strings.Contains(reply.Body.String(), "did not come from this session") {
				t.Errorf("%s with %s: got %d", row.route, what, reply.Code)
			}
		}
	}
}

// The bodies are the table's own, with each value in turn replaced.
func TestBadInputIsNeverTheHubsFault(t *testing.T) {
	s := newScene(t)
	for _, row := range accessTable {
		if !strings.Contains(row.route, " /api/") {
			continue
		}
		caller := "nobody"
		for _, name := range []string{"admin", "daemon", "agent", "installer"} {
			if row.status(name) < http.StatusBadRequest {
				caller = name
			}
		}
		rows := []access{{route: word.ReplaceAllString(row.route, "%00%ff"), body: row.body}}
		for _, body := range spoiled(s.words.fill(row.body)) {
			rows = append(rows, access{route: row.route, body: body})
		}
		for _, bad := range rows {
			if reply := s.send(s.request(bad, caller)); reply.Code >= http.StatusInternalServerError {
				t.Errorf("%s with %s: got %d", bad.route, bad.body, reply.Code)
			}
		}
		if row.route[:3] != "GET" {
			s.reset()
		}
	}
}

var jsonValue = regexp.MustCompile(`: ("[^"]*"|\d+|true)`)

func spoiled(body string) (bodies []string) {
	if body == "" {
		return nil
	}
	for _, at := range jsonValue.FindAllStringSubmatchIndex(body, -1) {
		for _, value := range []string{`null`, `-1`, `1e99`, `[[]]`, `{}`, `""`, `"\u0000"`} {
			bodies = append(bodies, body[:at[2]]+value+body[at[3]:])
		}
	}
	return append(bodies, "null", "[]", body[:len(body)/2])
}
