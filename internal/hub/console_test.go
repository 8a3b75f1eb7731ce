package hub_test

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

// A visitor uses the console as a browser without scripts does.
type visitor struct {
	t      *testing.T
	client *http.Client
	url    string
	page   string
}

func (h team) visitor(t *testing.T) *visitor {
	jar, _ := cookiejar.New(nil)
	return &visitor{t: t, client: &http.Client{Jar: jar}, url: h.URL}
}

func (v *visitor) load(method, path string, form url.Values, want string) {
	v.t.Helper()
	req, err := http.NewRequest(method, v.url+path, strings.NewReader(form.Encode()))
	must(v.t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := v.client.Do(req)
	if v.page = read(v.t, resp, err); !strings.Contains(v.page, want) {
		v.t.Fatalf("%s has no %q:\n%s", resp.Request.URL.Path, want, v.page)
	}
}

func (v *visitor) open(path, want string) {
	v.t.Helper()
	v.load(http.MethodGet, path, nil, want)
}

// submit sends pairs of a field and its value, with the page's form token.
func (v *visitor) submit(path, want string, pairs ...string) {
	v.t.Helper()
	v.load(http.MethodPost, path, v.form(pairs...), want)
}

func (v *visitor) form(pairs ...string) url.Values {
	form := url.Values{"csrf": {v.find(`name="csrf" value="(\w*)"`)}, "once": {v.find(`name="once" value="(\w*)"|$`)}}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	return form
}

// twice submits one form as a double click or a reload does.
func (v *visitor) twice(path, want string, pairs ...string) {
	v.t.Helper()
	form := v.form(pairs...)
	for range 2 {
		v.load(http.MethodPost, path, form, want)
	}
}

func (v *visitor) lacks(text string) {
	v.t.Helper()
	if strings.Contains(v.page, text) {
		v.t.Errorf("the page has %q:\n%s", text, v.page)
	}
}

func (v *visitor) find(pattern string) string {
	return regexp.MustCompile(pattern).FindStringSubmatch(v.page)[1]
}

func (v *visitor) signIn(password string) *visitor {
	v.t.Helper()
	v.open("/", "Sign in")
	v.submit("/login", "Message Demo", "email", "owner", "password", password, "next", strings.TrimPrefix(v.url, "http:")+"/healthz") // a next that names a host is dropped
	return v
}

func TestANewPasswordNeedsTheOldOrALinkAndEndsOtherSessions(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	laptop, phone := h.visitor(t).signIn(hubtest.Password), h.visitor(t).signIn(hubtest.Password)
	laptop.submit("/account/password", "Current password is not right", "current", "a guess", "password", "second-password")
	phone.open("/account", "Sign out")
	laptop.submit("/account/password", "Your password is set", "current", hubtest.Password, "password", "second-password")
	phone.signIn("second-password")

	link, err := h.server.NewLink(t.Context(), "owner")
	must(t, err)
	forgetful := h.visitor(t)
	forgetful.open(hub.LinkPath+link, "Message Demo")
	forgetful.submit("/account/password", "Your password is set", "password", "third-password")
	laptop.signIn("third-password")
}

func TestRevokingACommandLinesLoginRemovesItsMachines(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	start := h.Do("POST /api/auth/device/start", `{"clientName": "usher", "hostname": "laptop"}`)
	v := h.visitor(t).signIn(hubtest.Password)
	v.submit("/device", "No login has that code", "userCode", "0000-0000")
	v.submit("/device", "asks to act as owner", "userCode", start.Get("userCode"))
	v.submit("/device", "is signed in", "userCode", v.find(`name="userCode" value="(\w+)"`), "decision", "authorize")
	cli := h.As(h.Do("POST /api/auth/device/poll", start.Body).Get("token"))
	revoked, _, _ := machine(cli, "laptop")
	kept, _, _ := machine(h.owner, "desktop")

	v.open("/account", "usher on laptop")
	v.submit(v.find(`(?s)usher on laptop.*?action="([^"]+)"`), "A browser")
	cli.Refused(401, "Invalid API token", "GET /api/pods", "")
	revoked.Refused(401, "Daemon token revoked or unknown", assigned, "")
	kept.Do(assigned, "")
}

func TestWhatUsersAndDaemonsWriteStaysText(t *testing.T) {
	const markup = `"><marquee>`
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	v := h.visitor(t).signIn(hubtest.Password)
	pod := h.owner.Pod(markup)
	h.owner.Install(pod, "alpha", "claude")
	h.owner.Do("PATCH /api/registry/pods/"+pod+"/agents/alpha", `{"displayName": %q, "config": {"environment": {"mcp": [{"name": "x", "command": [%q]}]}}}`, markup, "</textarea>"+markup)
	h.owner.Say(pod, "@alpha "+markup+"`"+markup+"` [[upload:x|"+markup+"|1|y]]")
	daemon, id, uuid := machine(h.owner, markup)
	h.owner.Do("POST /api/agent-binding/request", `{"agentName": "alpha", "machineId": %q}`, uuid)
	daemon.Do("POST /api/machines/"+id+"/heartbeat", `{"agents": [{"agentName": "alpha", "state": "crashed", "lastError": %q, "backend": %[1]q,
		"approve": %[1]q, "refusals": [{"item": %[1]q, "reason": %[1]q}], "enforced": {"write": [%[1]q]}}]}`, markup)
	seat := h.owner.Do("GET /api/pods/"+pod, "").Get("members.1._id")
	for _, path := range []string{"/pods/" + pod, "/pods/" + pod + "/live", "/pods/" + pod + "/settings", "/seats", "/seats/" + seat, "/seats/new", "/machines"} {
		if v.open(path, "&lt;marquee&gt;"); strings.Contains(v.page, "<marquee>") {
			t.Errorf("%s has the markup", path)
		}
	}
}

func TestAnEmptiedEnvironmentStillReplacesTheOldOne(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	v := h.visitor(t).signIn(hubtest.Password)
	seat := "/seats/" + h.owner.Do("GET /api/pods/"+h.pod, "").Get("members.1._id")
	get := "GET /api/registry/pods/" + h.pod + "/agents/alpha"
	v.submit(seat, "Saved", "adapter", "claude", "environment", "sandbox:\r\n  mode: workspace\r\n")
	v.submit(seat, "mode: nonsense", "adapter", "pi", "environment", "sandbox:\r\n  mode: nonsense\r\n")
	expect(t, h.owner.Do(get, ""), "agent.runtime.adapter", "claude", "agent.config.environment.sandbox.mode", "workspace")
	v.submit(seat, "Saved", "adapter", "claude", "environment", "")
	expect(t, h.owner.Do(get, ""), "agent.config.environment.sandbox", "", "agent.config.environment.version", "1")
}

// A daemon keeps a removed seat's record, and a row that declares nothing leaves it as it is.
func TestASeatAddedAgainToTalkLosesItsShell(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	v := h.visitor(t).signIn(hubtest.Password)
	v.submit("/seats", "Message Demo", "agentName", "beta", "podId", h.pod, "adapter", "claude", "access", "shell")
	h.owner.Do("DELETE /api/registry/agents/beta/pods/"+h.pod, "")
	v.submit("/seats", "Message Demo", "agentName", "beta", "podId", h.pod, "adapter", "claude", "access", "talk")
	expect(t, h.owner.Do("GET /api/registry/pods/"+h.pod+"/agents/beta", ""), "agent.config.environment.sandbox.trust", "public")
}

func TestAddingASeatToASecondPodSaysThatTheChoicesDidNotApply(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	v := h.visitor(t).signIn(hubtest.Password)
	v.submit("/seats", "keeps the declaration", "agentName", "alpha", "podId", h.owner.Pod("Second"), "adapter", "pi", "access", "talk")
}
