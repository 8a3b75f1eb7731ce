package hub_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

func (h team) seatPage() string {
	return "/seats/" + h.owner.Do("GET /api/pods/"+h.pod, "").Get("members.1._id")
}

// guest returns a person whom the owner has invited into the pod.
func (h team) guest(name string) (api hubtest.Client, id string) {
	api = h.Register(name)
	api.Do("POST /api/invites/"+h.owner.Do("POST /api/pods/"+h.pod+"/invites", `{"maxUses": 1}`).Get("token")+"/redeem", "")
	pod := h.owner.Do("GET /api/pods/"+h.pod, "")
	last, _ := strconv.Atoi(pod.Get("members.#"))
	for i := range last {
		if pod.Get(fmt.Sprintf("members.%d.username", i)) == name {
			id = pod.Get(fmt.Sprintf("members.%d._id", i))
		}
	}
	return api, id
}

// drain acknowledges what waits for the seat.
func (h team) drain() {
	events := h.alpha.Do("GET "+runtime+"/events", "")
	for i := 0; events.Get(fmt.Sprintf("events.%d._id", i)) != ""; i++ {
		h.alpha.Do("POST "+runtime+"/events/"+events.Get(fmt.Sprintf("events.%d._id", i))+"/ack", "{}")
	}
}

func inEachDatabase(t *testing.T, test func(*testing.T, team, *visitor)) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		h := newTeam(t, db, core.Config{})
		h.drain()
		test(t, h, h.visitor(t).signIn(hubtest.Password))
	})
}

func TestAFormThatIsSentTwiceActsOnce(t *testing.T) {
	inEachDatabase(t, func(t *testing.T, h team, v *visitor) {
		server, _ := tracker(t)
		h.connect(server)
		pod := "/pods/" + h.pod
		v.twice("/pods", "Message Second", "name", "Second")
		v.twice(pod+"/messages", "said once", "content", "said once")
		v.twice(pod+"/grants", "list_issues", "connectionId", "tracker", "tools", "list_issues", "hours", "1")
		v.twice(pod+"/invites", "/invite/")
		invite := v.find(`(/invite/\w+)`)
		v.twice("/account/password", "Your password is set", "current", hubtest.Password, "password", "second-password", "keepSeats", "on")
		h.owner = h.As(h.Do("POST /api/auth/login", `{"email": "owner", "password": "second-password"}`).Get("token"))
		expect(t, h.owner.Do("GET /api/pods", ""), "#", "2")
		expect(t, h.owner.Do("GET /api/pods/"+h.pod+"/grants", ""), "grants.#", "1")
		expect(t, h.owner.Do("GET /api/pods/"+h.pod+"/invites", ""), "invites.#", "1")
		if n := strings.Count(h.owner.Do("GET /api/messages/"+h.pod, "").Body, `"content":"said once"`); n != 1 {
			t.Errorf("the message is there %d times", n)
		}
		for range 2 { // the browser never sees the first reply
			h.visitor(t).load(http.MethodPost, invite, url.Values{"username": {"guest"}, "email": {"guest@example.com"}, "password": {hubtest.Password}}, "Message Demo")
		}
		h.visitor(t).load(http.MethodPost, invite, url.Values{"username": {"guest"}, "email": {"guest@example.com"}, "password": {"another-password"}}, "used up")
	})
}

func TestASaveOverAnothersChangeIsStoppedAndTextIsKept(t *testing.T) {
	inEachDatabase(t, func(t *testing.T, h team, first *visitor) {
		const revision, yaml = `name="revision" value="(\w+)"`, "# no shell, please\nsandbox: {trust: public}\nmodel: haiku"
		second, get := h.visitor(t).signIn(hubtest.Password), "GET /api/registry/pods/"+h.pod+"/agents/alpha"
		first.open(h.seatPage(), "Declaration")
		second.open(h.seatPage(), "Declaration")
		first.submit(h.seatPage(), yaml, "revision", first.find(revision), "adapter", "claude", "model", "opus", "environment", yaml)
		first.open(h.seatPage(), "haiku, is used in place of opus")
		second.submit(h.seatPage(), "Someone else changed this seat", "revision", second.find(revision), "adapter", "claude", "model", "sonnet", "environment", "")
		expect(t, h.owner.Do(get, ""), "agent.config.environment.sandbox.trust", "public")
		second.submit(h.seatPage(), "Saved", "revision", second.find(revision), "adapter", "claude", "model", "sonnet", "environment", "null")
		expect(t, h.owner.Do(get, ""), "agent.config.environment.sandbox", "", "agent.runtime.model", "sonnet")
	})
}

func TestOnlyToolsThatAServerHasAreLent(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	v, grants := h.visitor(t).signIn(hubtest.Password), "/pods/"+h.pod+"/grants"
	server, _ := tracker(t)
	admin := h.admin()
	admin.Do("POST /api/connections", `{"name": "tracker", "url": %q, "token": %q}`, server, trackerToken)
	v.open("/pods/"+h.pod+"/settings?connectionId=tracker", `value="close_issue"`)
	v.submit(grants, "which has no", "connectionId", "tracker", "tools", "list_isues", "hours", "1")
	v.submit(grants, "close_issue can write", "connectionId", "tracker", "tools", "close_issue", "writeMode", "read", "hours", "1")
	v.submit(grants, "held by @alpha", "connectionId", "tracker", "tools", "close_issue", "hours", "1")
	expect(t, h.owner.Do("GET /api/pods/"+h.pod+"/grants", ""), "grants.#", "1", "grants.0.writeMode", "write")
	rejecting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer rejecting.Close()
	admin.Do("POST /api/connections", `{"name": "stale", "url": %q, "token": "wrong"}`, rejecting.URL)
	v.open("/tools?connectionId=stale", "stale rejects the hub")
	v.lacks("list_issues")
}

func TestUnreadMarksHistoryAndSearch(t *testing.T) {
	inEachDatabase(t, func(_ *testing.T, h team, v *visitor) {
		guest, _ := h.guest("bob.smith")
		first := guest.Say(h.pod, "the Needle is here, `@owner` aside")
		v.open("/seats", `title="Unread">1<`)
		for i := range 120 {
			guest.Say(h.pod, fmt.Sprint("filler ", i))
		}
		guest.Say(h.pod, "@owner, look")
		v.open("/seats", ">@1<")
		v.open("/pods/"+h.pod, "Earlier messages")
		v.lacks("Needle")
		v.open("/seats", "Demo")
		v.lacks("badge")

		v.open("/search?q=needle+HERE", "<mark>Needle</mark>")
		v.open("/pods/"+h.pod+"?at="+first, "Needle")
		v.open("/pods/"+h.pod+v.find(`href="(\?after=\d+)`), "filler 119")
		v.open("/search?q=needle+nowhere", "No message")
	})
}

func TestAPodIsRenamedAndDeleted(t *testing.T) {
	inEachDatabase(t, func(_ *testing.T, h team, v *visitor) {
		pod, seat := "/pods/"+h.pod, h.seatPage()
		h.upload([]byte("text"))
		v.submit(pod+"/name", "Renamed", "name", "Renamed")
		v.submit(pod+"/delete", "type its name exactly", "confirm", "Demo")
		v.twice(pod+"/delete", "New pod", "confirm", "Renamed")
		v.open(pod, "Pod not found")
		v.open(seat, "Removed")
	})
}

func TestRemovalHoldsAndLeavingEndsOnlyOnesOwnInvites(t *testing.T) {
	inEachDatabase(t, func(t *testing.T, h team, v *visitor) {
		pod := "/api/pods/" + h.pod
		leaver, leaverID := h.guest("leaver")
		h.owner.Do("POST "+pod+"/invites", `{"maxUses": 1}`)
		leaver.Do("POST "+pod+"/invites", "")
		leaver.Do("DELETE "+pod+"/members/"+leaverID, "")
		expect(t, h.owner.Do("GET "+pod+"/invites", ""), "invites.#", "1")

		removed, removedID := h.guest("removed")
		v.submit("/pods/"+h.pod+"/visibility", "Public", "tier", "community")
		v.submit("/pods/"+h.pod+"/members/"+removedID+"/remove", "kept out")
		removed.Refused(403, "You were removed", "POST "+pod+"/join", "")
		v.submit("/pods/"+h.pod+"/members/"+removedID+"/readmit", "Members")
		removed.Do("POST "+pod+"/join", "")
	})
}

func TestALoginEndsWithWhatCameFromIt(t *testing.T) {
	inEachDatabase(t, func(_ *testing.T, h team, v *visitor) {
		cli := h.Login("owner")
		renewed := h.As(cli.Do("POST /api/auth/refresh", "").Get("token"))
		_, id, _ := machine(renewed, "laptop")
		machine(h.owner, "laptop")
		v.open("/machines", "laptop (")
		v.submit("/machines/"+id+"/remove", "Your machines")
		for _, ended := range []hubtest.Client{cli, renewed} {
			ended.Refused(401, "Invalid API token", "GET /api/pods", "")
		}
		v.submit("/account/password", "Your password is set", "current", hubtest.Password, "password", "second-password")
		h.owner.Refused(401, "Invalid API token", "GET /api/pods", "")
		h.alpha.Refused(401, "Invalid agent token", "GET "+runtime+"/events", "")
	})
}

func TestWhoeverAskedReadsWhyNoAnswerComes(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	h.drain()
	v, pod := h.visitor(t).signIn(hubtest.Password), "/pods/"+h.pod
	h.owner.Say(h.pod, "```\n@alpha in code\n```")
	expect(t, h.alpha.Do("GET "+runtime+"/events", ""), "events.#", "0")
	h.owner.Say(h.pod, "@alpha hello")
	v.open(pod, "usher agent run alpha")
	turn := h.alpha.Do("GET "+runtime+"/events", "").Get("events.0._id")
	h.alpha.Do("PUT "+runtime+"/turns/"+turn, `{"state": "failed", "problems": [{"cause": "No key."}]}`)
	v.open(pod, "No key.")
	v.submit(v.find(`action="([^"]+/again)"`), "Waiting for")
	expect(t, h.alpha.Do("GET "+runtime+"/events", ""), "events.#", "1", "events.0._id", turn)
	h.alpha.Do("PUT "+runtime+"/turns/"+turn, `{"state": "running"}`)
	for range 6 {
		h.alpha.Do("GET "+runtime+"/events?idle=1", "")
	}
	v.open(pod, "5 times, and never finished")
	v.submit(v.find(`action="([^"]+/again)"`), "Waiting for")

	daemon, id, uuid := machine(h.owner, "laptop")
	h.owner.Do("POST /api/agent-binding/request", `{"agentName": "alpha", "machineId": %q}`, uuid)
	daemon.Do("POST /api/agent-binding/adopt", `{"agentName": "alpha"}`)
	daemon.Do("POST /api/machines/"+id+"/heartbeat", `{"stopping": true, "agents": [{"agentName": "alpha", "state": "stopped"}]}`)
	v.open(pod, "The daemon on laptop is not running")
	v.open("/machines", "Offline")
	v.submit(h.seatPage()+"/restart", "The old token has ended")
	h.alpha.Refused(401, "Invalid agent token", "GET "+runtime+"/events", "")
}

func TestATurnsRequestsAreForWhoeverAskedAndItsDiffStaysText(t *testing.T) {
	const markup = `"><marquee>`
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	h.drain()
	h.guest("other")
	h.owner.Say(h.pod, "@alpha go")
	turn := h.alpha.Do("GET "+runtime+"/events", "").Get("events.0._id")
	h.alpha.Do("PUT "+runtime+"/turns/"+turn, `{"state": "done", "problems": [{"cause": %q}], "requests": [{"id": "7", "kind": %[1]q, "target": %[1]q, "approve": "usher approve 7"}],
		"changes": {"branch": %[1]q, "commits": [{"subject": %[1]q}], "files": [{"path": %[1]q, "status": %[1]q, "patch": %[1]q}]}}`, markup)
	v, other := h.visitor(t).signIn(hubtest.Password), h.visitor(t)
	v.open("/pods/"+h.pod, "usher approve 7")
	v.lacks("<marquee>")
	v.open("/pods/"+h.pod+"/turns/"+turn, "&lt;marquee&gt;")
	v.lacks("<marquee>")
	other.load(http.MethodPost, "/login", url.Values{"email": {"other"}, "password": {hubtest.Password}}, "changed 1 file")
	other.lacks("usher approve")
}

func TestWhatCommonlysOwnClientsSend(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	h.owner.Do("POST /api/registry/install", `{"agentName": "reviewer", "podId": %q, "displayName": "Code Reviewer", "config": {"runtime": {"runtimeType": "webhook"}}}`, h.pod)
	h.owner.Do("POST /api/registry/pods/"+h.pod+"/agents/reviewer/runtime-tokens", "{}")
	h.owner.Refused(404, "skills import", "POST /api/skills/import", "{}")
	h.owner.Refused(409, "A person answers to @owner", "POST /api/registry/install", `{"agentName": "owner", "podId": %q, "config": {"runtime": {"runtimeType": "webhook"}}}`, h.pod)
}
