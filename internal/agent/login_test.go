package agent

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func jwt(expires time.Time) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, expires.Unix())) + ".x"
}

// A fakeIssuer honours the first refresh token, once.
type fakeIssuer struct {
	url, access string
	calls       atomic.Int32
	during      func()
}

func newIssuer(t *testing.T) *fakeIssuer {
	i := &fakeIssuer{access: jwt(time.Now().Add(time.Hour)), during: func() {}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := map[string]string{}
		if r.Header.Get("Content-Type") == "application/json" {
			_ = json.NewDecoder(r.Body).Decode(&got)
		} else {
			for _, name := range []string{"grant_type", "refresh_token", "client_id"} {
				got[name] = r.PostFormValue(name)
			}
		}
		if i.calls.Add(1) > 1 || got["grant_type"] != "refresh_token" || got["refresh_token"] != "refresh-1" || got["client_id"] == "" {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return
		}
		i.during()
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":"refresh-2","id_token":"id-2","expires_in":3600}`, i.access)
	}))
	t.Cleanup(server.Close)
	i.url = server.URL
	return i
}

func (i *fakeIssuer) login(s *setup, agent string) *login {
	l := s.survey(agent).logins[0]
	l.issuer.override = i.url
	return l
}

const claudeLoginFile = ".claude/.credentials.json"

func claudeLoginText(expires time.Time) string {
	return fmt.Sprintf(`{"kept":1,"claudeAiOauth":{"accessToken":"access-1","refreshToken":"refresh-1","expiresAt":%d,"alsoKept":2}}`, expires.UnixMilli())
}

func TestAnExpiredLoginIsRefreshedOnceAndWrittenBack(t *testing.T) {
	const pi = `{"type":"oauth","access":"access-1","refresh":"refresh-1","expires":1,"clientId":"c","alsoKept":2}`
	for _, c := range []struct{ agent, file, text string }{
		{"claude", claudeLoginFile, claudeLoginText(time.Now())},
		{"codex", ".codex/auth.json", `{"kept":1,"tokens":{"access_token":"` + jwt(time.Now()) + `","refresh_token":"refresh-1","id_token":"id-1","alsoKept":2}}`},
		{"pi", ".pi/agent/auth.json", `{"kept":1,"anthropic":` + pi + `}`},
		{"pi", ".pi/agent/auth.json", `{"kept":1,"openai":` + pi + `}`},
		{"pi", ".pi/agent/auth.json", `{"kept":1,"openai-codex":` + pi + `}`},
	} {
		t.Run(c.agent, func(t *testing.T) {
			s, i := newSetup(t), newIssuer(t)
			path := s.write(c.file, c.text)
			var sandboxes sync.WaitGroup
			for range 6 {
				l := i.login(s, c.agent)
				sandboxes.Go(func() {
					if token, err := l.token(outside(t.Context())); token != i.access {
						t.Errorf("got %q, %v", token, err)
					}
				})
			}
			sandboxes.Wait()
			text := string(must(os.ReadFile(path)))
			for _, want := range []string{i.access, "refresh-2", `"kept":1`, `"alsoKept":2`} {
				if !strings.Contains(text, want) || strings.Contains(text, `-1"`) {
					t.Errorf("the file lacks %s, or keeps an old token: %s", want, text)
				}
			}
			left, mode := must(os.ReadDir(filepath.Dir(path))), must(os.Stat(path)).Mode()
			if i.calls.Load() != 1 || len(left) != 1 || mode != 0o600 {
				t.Errorf("%d refreshes left %v with mode %v", i.calls.Load(), left, mode)
			}
		})
	}
}

func TestALoginRefreshedByTheAgentOutsideIsPickedUp(t *testing.T) {
	s, i := newSetup(t), newIssuer(t)
	s.write(claudeLoginFile, claudeLoginText(time.Now()))
	l := i.login(s, "claude")
	s.write(claudeLoginFile, strings.Replace(claudeLoginText(time.Now().Add(time.Hour)), "access-1", "theirs", 1))
	if token := must(l.token(outside(t.Context()))); token != "theirs" || i.calls.Load() != 0 {
		t.Errorf("got %q after %d refreshes", token, i.calls.Load())
	}
}

func TestARefreshIsSavedThoughTheAgentHangsUp(t *testing.T) {
	s, i := newSetup(t), newIssuer(t)
	target := s.write("dotfiles/login.json", claudeLoginText(time.Now()))
	s.write(".claude/settings.json", "")
	check(t, os.Symlink(target, filepath.Join(s.home, claudeLoginFile)))
	ctx, hangUp := context.WithCancel(outside(t.Context()))
	i.during = hangUp
	must(i.login(s, "claude").token(ctx))
	if text := string(must(os.ReadFile(target))); !strings.Contains(text, "refresh-2") {
		t.Errorf("the linked file holds %s", text)
	}
}

func TestARefreshDoesNotUndoANewSignIn(t *testing.T) {
	s, i := newSetup(t), newIssuer(t)
	path := s.write(claudeLoginFile, claudeLoginText(time.Now()))
	const other = `{"claudeAiOauth":{"accessToken":"a","refreshToken":"other"}}`
	i.during = func() { s.write(claudeLoginFile, other) }
	must(i.login(s, "claude").token(outside(t.Context())))
	if text := string(must(os.ReadFile(path))); text != other {
		t.Errorf("the file holds %s", text)
	}
}

func TestARefreshThatCouldNotBeSavedIsSavedLater(t *testing.T) {
	s, i := newSetup(t), newIssuer(t)
	text := claudeLoginText(time.Now())
	path := s.write(claudeLoginFile, text)
	i.during = func() { s.write(claudeLoginFile, text[:20]) }
	l := i.login(s, "claude")
	must(l.token(outside(t.Context())))
	wantError(t, l.close(), "was not saved")
	s.write(claudeLoginFile, text)
	check(t, l.close())
	if text := string(must(os.ReadFile(path))); !strings.Contains(text, "refresh-2") {
		t.Errorf("the file holds %s", text)
	}
}

func TestARefusedRefreshLeavesTheLoginAndSaysWhatToDo(t *testing.T) {
	s, i := newSetup(t), newIssuer(t)
	i.calls.Store(1)
	path := s.write(claudeLoginFile, claudeLoginText(time.Now().Add(refreshMargin*3/4)))
	l := i.login(s, "claude")
	if token, err := l.token(outside(t.Context())); token != "access-1" {
		t.Errorf("with a token that is still good, got %q, %v", token, err)
	}
	s.write(claudeLoginFile, claudeLoginText(time.Now()))
	_, err := l.token(outside(t.Context()))
	wantError(t, err, "claude auth login")
	if text := string(must(os.ReadFile(path))); !strings.Contains(text, "refresh-1") {
		t.Errorf("the file holds %s", text)
	}
}

// askToRefresh makes the request that an agent makes after a 401.
func askToRefresh(t *testing.T, l *login, token string) (int, string) {
	reply := httptest.NewRecorder()
	l.serveRefresh(reply, httptest.NewRequestWithContext(outside(t.Context()), http.MethodPost, "/", strings.NewReader("refresh_token="+token)))
	return reply.Code, reply.Body.String()
}

func TestTheTokenEndpointRefreshesOutsideAndAnswersWithStandIns(t *testing.T) {
	s, i := newSetup(t), newIssuer(t)
	path := s.write(claudeLoginFile, claudeLoginText(time.Now().Add(time.Hour)))
	l := i.login(s, "claude")
	must(l.token(outside(t.Context())))
	if status, _ := askToRefresh(t, l, "another"); status != http.StatusForbidden || i.calls.Load() != 0 {
		t.Errorf("another token got status %d and %d refreshes", status, i.calls.Load())
	}
	for range 3 { // a sandbox that asks again and again gets no more
		status, reply := askToRefresh(t, l, l.standIns.refresh)
		if status != http.StatusOK || !strings.Contains(reply, l.standIns.access) || strings.Contains(reply, i.access) || strings.Contains(reply, "refresh-2") {
			t.Errorf("got %d: %s", status, reply)
		}
		must(l.token(outside(t.Context())))
	}
	if text := string(must(os.ReadFile(path))); i.calls.Load() != 1 || !strings.Contains(text, "refresh-2") || !slices.Contains(l.knownTokens(), "refresh-2") {
		t.Errorf("after %d refreshes the file holds %s", i.calls.Load(), text)
	}
}

func TestARejectedTokenThatWasReplacedOutsideCostsNoRefresh(t *testing.T) {
	s, i := newSetup(t), newIssuer(t)
	text := claudeLoginText(time.Now().Add(time.Hour))
	s.write(claudeLoginFile, text)
	l := i.login(s, "claude")
	must(l.token(outside(t.Context())))
	s.write(claudeLoginFile, strings.Replace(text, "access-1", "theirs", 1))
	if status, _ := askToRefresh(t, l, l.standIns.refresh); status != http.StatusOK || i.calls.Load() != 0 {
		t.Errorf("got status %d after %d refreshes", status, i.calls.Load())
	}
	must(l.token(outside(t.Context())))
	i.calls.Store(1) // from now on the issuer refuses
	if _, reply := askToRefresh(t, l, l.standIns.refresh); !strings.Contains(reply, "invalid_grant") || !strings.Contains(reply, "claude auth login") {
		t.Errorf("got %s", reply)
	}
}

func TestALockIsRespectedUntilItIsStale(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	check(t, os.Mkdir(path, 0o700))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := lockByDirectory(ended, path)
	wantError(t, err, "another program holds")
	old := time.Now().Add(-2 * lockStale)
	check(t, os.Chtimes(path, old, old))
	must(lockByDirectory(ended, path))()
}
