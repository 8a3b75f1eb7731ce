package hub_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

func startHub(t *testing.T, w *kit.World, args ...string) *hubtest.Process {
	return hubtest.Start(t, w.Command(append([]string{"hub", "--listen", "127.0.0.1:0"}, args...)...))
}

func read(t *testing.T, resp *http.Response, err error) string {
	t.Helper()
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return string(body)
}

func TestTheFirstStartPrintsALinkThatMakesTheAdminOverTLS(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1, and a client that trusts it
	defer lender.Close()
	cert, browser := lender.TLS.Certificates[0], lender.Client()
	browser.Jar, _ = cookiejar.New(nil)
	first := startHub(t, w, tlsFlags(t, w, cert)...)
	link := first.Await(`https://127\.0\.0\.1:\d+/setup/\w{32}`)

	resp, err := browser.PostForm(link, url.Values{"username": {"admin"}, "email": {"admin@example.com"}, "password": {hubtest.Password}})
	if page := read(t, resp, err); !strings.Contains(page, "Make the pod") || !strings.Contains(resp.Header.Get("Content-Security-Policy"), "default-src 'none'") {
		t.Errorf("after the setup: %v\n%s", resp.Header, page)
	}
	cookie := resp.Request.Response.Request.Response.Cookies()[0] // two redirects back
	if !cookie.Secure || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		t.Errorf("the cookie is %v", cookie)
	}
	resp, err = browser.Get(link)
	if read(t, resp, err); resp.StatusCode != http.StatusGone {
		t.Errorf("the link's second use got %d", resp.StatusCode)
	}
	if code := first.Stop(syscall.SIGTERM); code != 0 {
		t.Errorf("exit status %d", code)
	}
	for line := range strings.Lines(first.Stderr.String()) {
		if !json.Valid([]byte(line)) || strings.Contains(line, link[len(link)-32:]) {
			t.Errorf("logged %s", line)
		}
	}

	again := startHub(t, w)
	again.Client().Login("admin")
	if strings.Contains(again.Stdout.String(), "/setup/") {
		t.Errorf("a later start printed %s", &again.Stdout)
	}
	link = strings.TrimSpace(w.Must("hub", "link", "--url", again.Client().URL))
	resp, err = browser.Get(link)
	if page := read(t, resp, err); !strings.Contains(page, "Make the pod") {
		t.Errorf("%s led to:\n%s", link, page)
	}
	again.Client().Refused(http.StatusGone, "has been used", "GET "+resp.Request.Response.Request.Response.Request.URL.Path, "")
}

func tlsFlags(t *testing.T, w *kit.World, cert tls.Certificate) []string {
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	must(t, err)
	return []string{
		"--tls-cert", w.Write(w.Outside+"/hub.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}))),
		"--tls-key", w.Write(w.Outside+"/hub.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))),
	}
}

func TestABackupOfARunningHubMovesItToPostgres(t *testing.T) {
	w, db, postgres := kit.NewWorld(t, kit.Self()), hubtest.SQLite(t), hubtest.Postgres(t)
	h := newTeam(t, db, core.Config{})
	h.owner.Say(h.pod, "@alpha before the backup")
	w.Must("hub", "backup", "--db", db, "backup.db")
	w.Must("hub", "restore", "--db", postgres, "backup.db")
	moved := serve(t, postgres, core.Config{})
	expect(t, moved.As(h.alpha.Token).Do(poll, ""), "events.0.type", "chat.mention")
	moved.Login("owner").Say(h.pod, "after the move")
	if entries, _ := os.ReadDir(w.Workspace); len(entries) != 1 {
		t.Errorf("left %v", entries)
	}
}

func TestMistakesOnTheCommandLineAreNamed(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	w.Write(w.Workspace+"/taken", "kept")
	busy := strings.TrimPrefix(startHub(t, w).Client().URL, "http://")
	for args, want := range map[string]string{
		"hub --listen " + busy:                                     "choose another address with --listen",
		"hub --listen 127.0.0.1:0 --db mysql://x":                  "postgres:// URL",
		"hub link --db postgres://u:hidden@" + busy + "?sslmode=x": "open the database on PostgreSQL",
		"hub --listen 127.0.0.1:0 --url hub.example.com":           "--url must be",
		"hub --listen 127.0.0.1:0 --tls-cert taken":                "tls-key",
		"hub --listen 127.0.0.1:0 --tls-cert taken --tls-key none": "load the TLS certificate",
		"hub --listen 127.0.0.1:0":                                 "another hub is using",
		"hub backup taken":                                         "taken exists",
		"hub backup new.db --db typo.db":                           "no hub database at typo.db",
		"hub link nobody":                                          `no account named "nobody"`,
	} {
		if r := w.Run(strings.Fields(args)...); r.Code == 0 || !strings.Contains(r.Stderr, want) || strings.Contains(r.Stderr, "hidden") {
			t.Errorf("usher %s: status %d, %s", args, r.Code, r.Stderr)
		}
	}
	if entries, _ := os.ReadDir(w.Workspace); len(entries) != 1 || w.Read(w.Workspace, "taken") != "kept" {
		t.Errorf("left %v", entries)
	}
}

func TestADatabaseOfEachVersionOpens(t *testing.T) {
	for _, fixture := range []string{"testdata/version1.db", "testdata/version2.db"} {
		data, err := os.ReadFile(fixture)
		must(t, err)
		db := hubtest.SQLite(t)
		must(t, os.WriteFile(db, data, 0o600))
		checkFixture(t, db)
	}
}

// A restore keeps the backup's version, so the hub meets tables as a released one left them.
func TestAPostgresOfVersionOneIsMigrated(t *testing.T) {
	db := hubtest.Postgres(t)
	must(t, hub.Restore(t.Context(), "testdata/version1.db", db))
	checkFixture(t, db)
}

func checkFixture(t *testing.T, db string) {
	h := serve(t, db, core.Config{})
	owner, agent := h.Login("owner"), h.As("cm_agent_fixture")
	pod := owner.Do("GET /api/pods", "").Get("0._id")
	expect(t, owner.Do("GET /api/messages/"+pod, ""), "1.content", "@alpha ping")
	events := agent.Do(poll, "")
	expect(t, events, "events.1.payload.username", "owner")
	expect(t, agent.Do("GET "+runtime+"/memory", ""), "content", "a note")
	expect(t, h.As("cm_daemon_fixture").Do(assigned, ""), "agents.0.state", "bound", "agents.0.environment.sandbox.trust", "public")
	agent.Do("PUT "+runtime+"/turns/"+events.Get("events.1._id"), `{"state": "running"}`)
	v := team{served: h}.visitor(t)
	v.load(http.MethodPost, "/login", url.Values{"email": {"owner"}, "password": {hubtest.Password}, "next": {"/seats"}}, "@alpha")
	v.lacks("badge") // nothing old is unread
}

func TestASetupLinkFromBeforeARestoreMakesNoAdmin(t *testing.T) {
	old, fresh := hubtest.SQLite(t), hubtest.SQLite(t)
	serve(t, old, core.Config{}).admin()
	h := serve(t, fresh, core.Config{})
	setup, err := h.server.NewSetup(t.Context())
	must(t, err)
	must(t, hub.Restore(t.Context(), old, fresh))
	h.Refused(http.StatusGone, "link_spent", "POST /api/auth/register", signUp, "second", "setupToken", setup)
}

func TestABackupThatCannotBeWrittenIsRestored(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	data, err := os.ReadFile("testdata/version1.db")
	must(t, err)
	backup := w.Write(w.Outside+"/backup.db", string(data))
	must(t, os.Chmod(backup, 0o400))
	must(t, os.Chmod(w.Outside, 0o500))
	t.Cleanup(func() { must(t, os.Chmod(w.Outside, 0o700)) })
	w.Must("hub", "restore", backup)
	startHub(t, w).Client().Login("owner")
}
