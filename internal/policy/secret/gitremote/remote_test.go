package gitremote

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/forge"
)

const repo = "acme/app.git"

// A rig is a clone whose origin is the filter, in front of a forge.
type rig struct {
	*kit.World
	forge   *forge.Forge
	handler http.Handler

	serving     sync.RWMutex
	remote      *Remote
	hostAllowed bool

	mu       sync.Mutex
	upstream http.Handler
	log      []string
}

func newRig(t *testing.T, format string, push ...string) *rig {
	t.Parallel()
	g := &rig{World: kit.NewWorld(t, kit.Self()), forge: forge.New(t)}
	g.upstream = g.forge
	g.forge.Create(repo, "--object-format="+format)
	g.remote = &Remote{
		Name: "origin", Address: Address{Host: "forge.example.com", Path: "/" + repo}, Push: push,
		Login: func(context.Context) (Login, error) { return Login{forge.User, forge.Token}, nil },
	}
	outside := secret.Outside{
		HostAllowed: func() bool { return g.hostAllowed },
		Log: func(e secret.Entry) {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.log = append(g.log, e.Message)
		},
	}
	s := g.remote.Secret()
	filtered := s.Scopes[0].Filter(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); password == s.StandIn {
			value, _ := s.Value(r.Context())
			r.SetBasicAuth(user, value)
		}
		g.mu.Lock()
		upstream := g.upstream
		g.mu.Unlock()
		upstream.ServeHTTP(w, r)
	}))
	g.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.serving.RLock()
		defer g.serving.RUnlock()
		filtered.ServeHTTP(w, r.WithContext(secret.WithOutside(r.Context(), outside)))
	})
	server := httptest.NewServer(g.handler)
	t.Cleanup(server.Close)
	g.Vars = []string{"GIT_CONFIG_NOSYSTEM=1"}
	g.Write(g.Home+"/.gitconfig", "[user]\nname = owner\nemail = owner@example.com\n")
	g.succeeds("git init -q --template= -b main --object-format=" + format + "; git commit -q --allow-empty -m first; git remote add origin " + server.URL + "/" + repo)
	g.forge.Git(repo, "fetch", "-q", g.Workspace, "main:main")
	g.succeeds("git commit -q --allow-empty -m second")
	return g
}

// change alters the remote between two requests.
func (g *rig) change(f func()) {
	g.serving.Lock()
	defer g.serving.Unlock()
	f()
}

// before puts a handler in front of the forge. It reports whether it answered.
func (g *rig) before(answer func(http.ResponseWriter, *http.Request) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.upstream = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !answer(w, r) {
			g.forge.ServeHTTP(w, r)
		}
	})
}

func (g *rig) succeeds(script string) {
	g.T.Helper()
	if r := g.Finish(g.Program("sh", "-ec", script)); r.Code != 0 {
		g.T.Fatalf("%s: exit %d\n%s", script, r.Code, r.Stderr)
	}
}

// fails runs a script that must say why it failed, and change nothing on the forge.
func (g *rig) fails(script string, wants ...string) {
	g.T.Helper()
	before := g.forge.Git(repo, "show-ref")
	r := g.Finish(g.Program("sh", "-ec", script))
	if after := g.forge.Git(repo, "show-ref"); r.Code == 0 || after != before {
		g.T.Errorf("%s: exit %d, and the refs are now:\n%s", script, r.Code, after)
	}
	for _, want := range wants {
		if !strings.Contains(r.Stderr, want) {
			g.T.Errorf("%s: %q is missing from:\n%s", script, want, r.Stderr)
		}
	}
}

func (g *rig) hasRefs(want string) {
	g.T.Helper()
	if got := g.forge.Refs(repo); got != want {
		g.T.Errorf("the forge has %q; want %q", got, want)
	}
}

func (g *rig) logged(wants ...string) {
	g.T.Helper()
	for _, want := range wants {
		kit.Eventually(g.T, "a log entry with "+want, func() bool {
			g.mu.Lock()
			defer g.mu.Unlock()
			return strings.Contains(strings.Join(g.log, "\n"), want)
		})
	}
}

func TestWhatTheServerRefusesIsLogged(t *testing.T) {
	g := newRig(t, "sha1", "agent/*")
	g.succeeds("git push origin HEAD:agent/x")
	g.forge.Git(repo, "config", "receive.denyNonFastForwards", "true")
	g.fails("git push -f origin HEAD^:agent/x", "non-fast-forward")
	g.before(func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, "no write access", http.StatusForbidden)
		return true
	})
	g.fails("git push origin HEAD:agent/y", "no write access")
	g.logged("a push of refs/heads/agent/x to origin failed: the server refused it: non-fast-forward", "a push to origin failed: no write access")
}

func TestOnlyMatchingBranchesArePushed(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			g := newRig(t, format, "agent/*", "ma*")
			g.succeeds("git fetch; git push --atomic origin HEAD:agent/a/b HEAD:agent/c; git push -f origin HEAD^:refs/heads/agent/c")
			g.hasRefs("agent/a/b agent/c main")
			g.fails("git push origin main", "! [remote rejected] main -> main (usher: no pattern covers the default branch", "--allow-push main)")
			g.fails("git push origin HEAD:other", "does not match agent/* or ma*")
			g.fails("git push origin :agent/c", "[remote rejected] agent/c (usher: branches cannot be deleted")
			g.fails("git push origin HEAD:refs/tags/agent/v1", "tags cannot be pushed")
			g.fails("git push origin HEAD:refs/notes/agent/x", "only branches")
			g.fails("git push --atomic origin HEAD:agent/d main", "agent/d (usher: not pushed, as refs/heads/main was refused")
			g.logged("refused a push of refs/heads/main to origin", "to refs/heads/agent/c on origin")
		})
	}
}

func TestTheServerSaysWhichBranchIsTheDefault(t *testing.T) {
	g := newRig(t, "sha1", "*", "exact")
	g.succeeds("git push origin HEAD^:refs/heads/trunk HEAD^:refs/heads/exact; git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main")
	g.forge.Git(repo, "symbolic-ref", "HEAD", "refs/heads/trunk")
	g.forge.Git(repo, "symbolic-ref", "refs/heads/master", "refs/heads/trunk")
	g.fails("git push origin HEAD:trunk", "default branch")
	g.fails("git push origin HEAD:Trunk", "default branch")
	g.fails("git push origin HEAD:master", "stands for another branch")
	g.fails("git push origin HEAD:refs/heads/refs/tags/v1", "only branches")
	g.succeeds("git push origin main")

	g.forge.Git(repo, "symbolic-ref", "HEAD", "refs/heads/unborn")
	g.fails("git push origin HEAD:unborn", "no pattern covers the default branch")

	g.before(func(_ http.ResponseWriter, r *http.Request) bool { // an old server
		r.Header.Del("Git-Protocol")
		return false
	})
	g.fails("git push origin HEAD:new", "may be the default branch, as the server names none")
	g.forge.Git(repo, "symbolic-ref", "HEAD", "refs/heads/exact")
	g.succeeds("git push origin HEAD:new HEAD:exact")
	g.forge.Git(repo, "symbolic-ref", "HEAD", "refs/heads/trunk")
	g.fails("git push origin HEAD:trunk", "no pattern covers the default branch")
}

func TestARemoteWithNoPatternIsForFetching(t *testing.T) {
	g := newRig(t, "sha1")
	g.succeeds("git -c protocol.version=0 fetch; git clone -q $(git remote get-url origin) ../outside/copy")
	g.fails("git push origin HEAD:agent/x", "[remote rejected]", "fetching only", "--allow-push agent/x")
}

func TestLargeAndShallowPushes(t *testing.T) {
	g := newRig(t, "sha1", "agent/*")
	noise := make([]byte, maxReplay+maxReplay/2)
	rand.Read(noise)
	g.Write("noise", string(noise))
	g.succeeds("git config core.compression 0; git add noise; git commit -qm noise")
	g.fails("git push origin main", "[remote rejected] main -> main")
	g.succeeds("git push origin HEAD:agent/large")
	g.succeeds("git clone -q --depth=1 file://$PWD ../outside/shallow")
	push := "git -C ../outside/shallow push $(git remote get-url origin) "
	g.fails(push+"HEAD:other", "does not match")
	g.succeeds(push + "HEAD:agent/shallow")
	g.hasRefs("agent/large agent/shallow main")
}

func TestPushOptionsAndCertificatesAreRefusedByName(t *testing.T) {
	g := newRig(t, "sha1", "agent/*")
	g.forge.Git(repo, "config", "receive.advertisePushOptions", "true")
	g.forge.Git(repo, "config", "receive.certNonceSeed", "seed")
	g.fails("git push -o merge_request.auto_merge origin HEAD:agent/x", "[remote rejected]", "push without -o")
	g.Write(g.Home+"/sign", "#!/bin/sh\ncat >/dev/null\nprintf '\\n[GNUPG:] SIG_CREATED \\n' >&2\necho '-----BEGIN PGP SIGNATURE-----'\n")
	g.fails("chmod +x ~/sign; git -c gpg.program=$HOME/sign push --signed origin HEAD:agent/x", "[remote rejected]", "--no-signed")
	g.succeeds("git push origin HEAD:agent/x")
}

func (g *rig) post(path, body string, header http.Header) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "/"+repo+path, strings.NewReader(body))
	r.Header = header
	r.Header.Set("Content-Type", "application/x-git-receive-pack-request")
	w := httptest.NewRecorder()
	g.handler.ServeHTTP(w, r)
	return w
}

func TestAPushIsReadAsTheServerWouldReadIt(t *testing.T) {
	g := newRig(t, "sha1", "agent/*")
	zero, id := strings.Repeat("0", 40), g.forge.Git(repo, "rev-parse", "main")
	pack := g.Finish(g.Program("git", "pack-objects", "--stdout")).Stdout
	command := func(ref string) string { return packet(zero + " " + id + " refs/heads/" + ref) }
	first := func(ref string) string { return command(ref + "\x00 report-status") }
	zipped := func(body string) string {
		var out bytes.Buffer
		z := gzip.NewWriter(&out)
		_, _ = z.Write([]byte(body))
		z.Close()
		return out.String()
	}
	for _, c := range []struct{ name, encoding, body, want string }{
		{"a plain push", "", first("agent/plain") + flushPacket + pack, "ok refs/heads/agent/plain"},
		{"gzip", "gzip", zipped(first("agent/zipped") + flushPacket + pack), "ok refs/heads/agent/zipped"},
		{"gzip of another branch", "gzip", zipped(first("other") + flushPacket + pack), "ng refs/heads/other"},
		{"another encoding", "x-gzip", zipped(first("other") + flushPacket + pack), "Content-Encoding"},
		{"false gzip", "gzip", first("agent/x") + flushPacket + pack, "not valid gzip"},
		{"a second command", "", first("agent/x") + command("other") + flushPacket + pack, "ng refs/heads/agent/x"},
		{"commands after a probe", "", flushPacket + first("other") + flushPacket + pack, ""},
		{"late capabilities", "", first("agent/x") + command("agent/y\x00push-options") + flushPacket + pack, "not a command"},
		{"a late certificate", "", first("agent/x") + packet("push-cert\n") + flushPacket, "not a command"},
		{"a name that climbs", "", first("agent/../other") + flushPacket + pack, "only branches"},
		{"a delimiter", "", first("agent/x") + delimPacket + command("other") + flushPacket + pack, "bad length"},
		{"no flush", "", first("agent/x"), "cut short"},
		{"no end", "gzip", zipped(strings.Repeat(command("agent/x"), maxCommands/100)), "limit"},
		{"no wish for a report", "", command("other") + flushPacket + pack, "usher: it does not match"},
	} {
		if w := g.post(receivePack, c.body, http.Header{"Content-Encoding": {c.encoding}}); !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%s: got %d %q; want %q", c.name, w.Code, w.Body, c.want)
		}
	}
	g.hasRefs("agent/plain agent/zipped main")

	g.forge.Requests()
	if w := g.post(lfs+"objects/batch", "{}", http.Header{}); w.Code != http.StatusForbidden || !strings.Contains(w.Body.String(), "Git LFS") {
		t.Errorf("LFS: got %d %q", w.Code, w.Body)
	}
	g.change(func() { g.hostAllowed = true })
	if w := g.post(lfs+"objects/batch", "{}", http.Header{}); w.Code != http.StatusUnauthorized || len(g.forge.Requests()) > 0 {
		t.Errorf("LFS on an open host: got %d %q; want the server's demand for a login", w.Code, w.Body)
	}
}

func TestALoginIsFetchedOnlyWhenTheServerWantsOne(t *testing.T) {
	g := newRig(t, "sha1")
	answers := make(chan string, 2)
	login := func(context.Context) (Login, error) {
		select {
		case password := <-answers:
			return Login{forge.User, password}, nil
		default:
			return Login{}, errors.New("the helper has none")
		}
	}
	g.change(func() { g.remote.Login = login })
	g.before(func(_ http.ResponseWriter, r *http.Request) bool { // a public repository
		r.SetBasicAuth(forge.User, forge.Token)
		return false
	})
	g.succeeds("git ls-remote")
	g.before(func(http.ResponseWriter, *http.Request) bool { return false })
	g.fails("git ls-remote", "forge.example.com wants a login, and the helper has none")
	answers <- "expired"
	g.fails("git ls-remote", "did not accept your login; run git fetch origin outside")
	answers <- forge.Token
	g.succeeds("git ls-remote; git fetch")
}

func TestOnlyARedirectWithinTheRepositoryIsFollowed(t *testing.T) {
	g := newRig(t, "sha1", "agent/*")
	g.change(func() { g.remote.Address.Path = "/acme/app" })
	redirect := func(to string) {
		g.before(func(w http.ResponseWriter, r *http.Request) bool {
			rest, moved := strings.CutPrefix(r.URL.RequestURI(), "/acme/app/")
			if moved {
				http.Redirect(w, r, to+"/"+rest, http.StatusMovedPermanently)
			}
			return moved
		})
	}
	redirect("/acme/vault.git")
	g.fails("git fetch", "redirects to https://forge.example.com/acme/vault.git,", "usher trust --remote origin")
	redirect("https://other.example.com/acme/app.git")
	g.fails("git fetch", "redirects to https://other.example.com/acme/app.git,")
	redirect("https://forge.example.com/acme/app.git")
	g.succeeds("git push origin HEAD:agent/x")
}
