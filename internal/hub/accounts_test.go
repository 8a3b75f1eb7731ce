package hub_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

const signUp = `{"username": %q, "email": "%[1]s@example.com", "password": "` + hubtest.Password + `", %q: %q}`

func TestAClosedHubLetsInItsAdminOnceAndOthersByInvite(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		h := serve(t, db, core.Config{})
		h.Refused(403, "registration_closed", "POST /api/auth/register", signUp, "stranger", "inviteToken", "")
		spare, err := h.server.NewSetup(t.Context())
		must(t, err)
		admin := h.admin()
		h.Refused(410, "link_spent", "POST /api/auth/register", signUp, "second", "setupToken", spare)

		pod := admin.Pod("Demo")
		invite := admin.Do("POST /api/pods/"+pod+"/invites", `{"maxUses": 1}`).Get("token")
		h.Refused(400, `"field":"username"`, "POST /api/auth/register", signUp, "ADMIN", "inviteToken", invite)
		h.Do("POST /api/auth/register", signUp, "guest", "inviteToken", invite)
		h.Refused(404, "invite_not_found", "POST /api/auth/register", signUp, "stranger", "inviteToken", invite)
		expect(t, h.Login("guest").Do("GET /api/pods", ""), "0._id", pod)
		h.Login("guest").Refused(403, "admin_only", "POST /api/connections", `{}`)
	})
}

func TestLoginIsRateLimited(t *testing.T) {
	h := serve(t, hubtest.SQLite(t), core.Config{OpenRegistration: true})
	h.Register("owner")
	h.Register("member")
	const login = `{"email": "owner@example.com", "password": %q}`
	for range 10 {
		h.Refused(400, "Invalid credentials", "POST /api/auth/login", login, "wrong")
	}
	if r := h.Try("POST /api/auth/login", login, hubtest.Password); r.Status != http.StatusTooManyRequests || r.Header.Get("Retry-After") == "" {
		t.Errorf("the next attempt got %d, Retry-After %q", r.Status, r.Header.Get("Retry-After"))
	}
	h.Login("member")
}

func TestNoSecretIsStoredOrLogged(t *testing.T) {
	db := hubtest.SQLite(t)
	h := newTeam(t, db, core.Config{})
	daemon, _, _ := machine(h.owner, "one")
	invite := h.owner.Do("POST /api/pods/"+h.pod+"/invites", "").Get("token")
	h.owner.Do("POST /api/invites/"+invite+"/redeem", "")
	stored := []byte(h.log.String())
	files, _ := filepath.Glob(db + "*")
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		if info, _ := os.Stat(file); info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", file, info.Mode())
		}
		stored = append(stored, data...)
	}
	if !bytes.Contains(stored, []byte("owner@example.com")) || !bytes.Contains(stored, []byte("/api/invites/{token}/redeem")) {
		t.Fatal("this is not the hub's data and log")
	}
	for _, secret := range []string{hubtest.Password, h.owner.Token, h.alpha.Token, daemon.Token, invite} {
		if bytes.Contains(stored, []byte(secret[strings.LastIndex(secret, "_")+1:])) {
			t.Errorf("found %s", secret)
		}
	}
}

func TestADeviceLoginGivesItsTokenOnceAfterTheUserAgrees(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		for decision, want := range map[string]string{"deny": "denied", "authorize": "authorized"} {
			start := h.Do("POST /api/auth/device/start", `{"clientName": "cli", "hostname": "laptop"}`)
			poll := func() hubtest.Reply { return h.Do("POST /api/auth/device/poll", start.Body) }
			expect(t, start, "verifyUrl", h.URL+"/device")
			expect(t, h.owner.Do("POST /api/auth/device/authorize", start.Body), "status", "pending", "request.hostname", "laptop")
			expect(t, poll(), "status", "authorization_pending", "token", "")
			h.owner.Do("POST /api/auth/device/authorize", `{"userCode": %q, "decision": %q}`, strings.ToLower(start.Get("userCode")), decision)
			result := poll()
			if expect(t, result, "status", want); decision == "authorize" {
				expect(t, h.As(result.Get("token")).Do("GET /api/pods", ""), "0._id", h.pod)
				expect(t, poll(), "status", "already_used", "token", "")
			}
			h.owner.Refused(410, "expired", "POST /api/auth/device/authorize", start.Body)
		}
	})
}

func TestARemovedMemberKeepsNoWayBackIn(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		member := h.Register("member")
		invite := h.owner.Do("POST /api/pods/"+h.pod+"/invites", "").Get("token")
		id := member.Do("POST /api/invites/"+invite+"/redeem", "").Get("pod.members.2._id")
		theirs := member.Agent(h.pod, "theirs")
		h.owner.Say(h.pod, "@theirs goodbye")
		expect(t, h.owner.Do("DELETE /api/pods/"+h.pod+"/members/"+id, ""), "members.#", "2")
		member.Refused(403, "not_a_member", "GET /api/messages/"+h.pod, "")
		member.Refused(404, "invite_not_found", "POST /api/invites/"+invite+"/redeem", "")
		theirs.Refused(403, "not_installed", "GET "+runtime+"/pods/"+h.pod+"/messages", "")
		expect(t, theirs.Do("GET "+runtime+"/events", ""), "events.#", "0")
	})
}

func TestAnyPersonReadsAPublicPodButOnlyMembersWrite(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		outsider := h.Register("outsider")
		h.owner.Do("POST /api/pods/"+h.pod+"/visibility", `{"tier": "community"}`)
		expect(t, h.alpha.Do("GET "+runtime+"/installations", ""), "installations.0.publicRead", "true", "installations.0.joinPolicy", "open")
		expect(t, outsider.Do("GET /api/messages/"+h.pod, ""), "0.username", "alpha")
		outsider.Refused(403, "not_a_member", "POST /api/messages/"+h.pod, `{"content": "hello"}`)
		outsider.Do("POST /api/pods/"+h.pod+"/join", "")
		outsider.Say(h.pod, "hello")
	})
}

func TestAnAgentJoinsOnlyPodsThatItsOwnersAgentsMade(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		beta := h.owner.Agent(h.pod, "beta")
		made := h.alpha.Do("POST "+runtime+"/pods", `{"name": "Side", "type": "team"}`).Get("_id")
		beta.Do("POST "+runtime+"/pods/"+made+"/self-install", "")
		expect(t, h.owner.Do("GET /api/pods/"+made, ""), "members.#", "3")
		beta.Refused(403, "self_install_refused", "POST "+runtime+"/pods/"+h.owner.Pod("Personal")+"/self-install", "")
	})
}

func TestAPersonWhoIsLockedOutKeepsNoToken(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		h := newTeam(t, db, core.Config{})
		member := h.Register("member")
		daemon, _, _ := machine(h.owner, "one")
		invite := h.owner.Do("POST /api/pods/"+h.pod+"/invites", "").Get("token")
		device := h.Do("POST /api/auth/device/start", `{"clientName": "cli", "hostname": "laptop"}`)
		h.owner.Do("POST /api/auth/device/authorize", `{"userCode": %q, "decision": "authorize"}`, device.Get("userCode"))
		browser := h.visitor(t).signIn(hubtest.Password)

		must(t, hub.LockOut(t.Context(), db, "owner"))
		h.owner.Refused(401, "Invalid API token", "GET /api/pods", "")
		h.alpha.Refused(401, "Invalid agent token", poll, "")
		daemon.Refused(401, "revoked", assigned, "")
		h.Refused(400, "Invalid credentials", "POST /api/auth/login", `{"email": "owner", "password": %q}`, hubtest.Password)
		member.Refused(404, "invite_not_found", "POST /api/invites/"+invite+"/redeem", "")
		expect(t, h.Do("POST /api/auth/device/poll", device.Body), "status", "invalid")
		browser.open("/", "Sign in")

		link, err := hub.Link(t.Context(), db, "owner")
		must(t, err)
		browser.open(link, "Message Demo")
	})
}

func TestAPasswordThatWasCheckedBeforeALockOutSignsNoOneIn(t *testing.T) {
	h := newTeam(t, hubtest.SQLite(t), core.Config{})
	u, err := h.server.Login(t.Context(), "", "owner", hubtest.Password)
	must(t, err)
	must(t, h.server.LockOut(t.Context(), "owner"))
	if _, err := h.server.SignIn(t.Context(), u, store.LoginToken, "", 0); err == nil {
		t.Error("it got a token")
	}
}
