//go:build linux

package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

// A world runs shell scripts inside and outside the sandbox.
type world struct{ *kit.World }

func newWorld(t *testing.T, user kit.User) world {
	w := world{kit.NewWorld(t, user)}
	w.Write(w.Home+"/.gitconfig", "[user]\nname = owner\nemail = owner@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n")
	return w
}

func forEachUser(t *testing.T, test func(*testing.T, world)) {
	t.Parallel()
	kit.ForEachUser(t, func(t *testing.T, user kit.User) { test(t, newWorld(t, user)) })
}

func (w world) succeed(r kit.Result, script string) string {
	w.T.Helper()
	if r.Code != 0 {
		w.T.Fatalf("%s\nexit %d\n%s%s", script, r.Code, r.Stdout, r.Stderr)
	}
	return strings.TrimSpace(r.Stdout)
}

// outside runs a script unconfined, and returns its output.
func (w world) outside(script string) string {
	w.T.Helper()
	return w.succeed(w.Finish(w.Program("sh", "-ec", script)), script)
}

func (w world) confined(script string, flags ...string) *exec.Cmd {
	return w.Command(append(append([]string{"run"}, flags...), "--", "sh", "-ec", script)...)
}

func (w world) try(script string, flags ...string) kit.Result {
	w.T.Helper()
	return w.Finish(w.confined(script, flags...))
}

// inside runs a script that must succeed, and returns its output.
func (w world) inside(script string, flags ...string) string {
	w.T.Helper()
	return w.succeed(w.try(script, flags...), script)
}

// refused runs a script that must start and then fail, and returns its errors.
func (w world) refused(script string, flags ...string) string {
	w.T.Helper()
	r := w.try(script, flags...)
	if r.Code == 0 || r.Code >= 125 && r.Code <= 127 {
		w.T.Errorf("%s\nwant a failure of its own, got exit %d\n%s%s", script, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stderr
}

func (w world) equal(got, want string) {
	w.T.Helper()
	if got != want {
		w.T.Errorf("got %q; want %q", got, want)
	}
}

func (w world) contains(got string, wants ...string) {
	w.T.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			w.T.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// installed returns the path of a program on the tests' own PATH.
func installed(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		kit.Unavailable(t, name+" is not installed; run scripts/install-tools")
	}
	return path
}

// remote is on loopback but not in NO_PROXY, so clients reach it by the proxy.
const remote = "127.0.0.2"

func listen(t *testing.T, network, address string) net.Listener {
	l, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	if network == "unix" {
		must(t, os.Chmod(address, 0o777))
	}
	return l
}

func unstarted(t *testing.T, l net.Listener, handler http.Handler) *httptest.Server {
	server := &httptest.Server{Listener: l, Config: &http.Server{Handler: handler}}
	t.Cleanup(server.Close)
	return server
}

// serve returns the HOST:PORT of a new HTTP server.
func serve(t *testing.T, host string, handler http.Handler) string {
	server := unstarted(t, listen(t, "tcp", host+":0"), handler)
	server.Start()
	return server.Listener.Addr().String()
}

// pages is a handler with a fixed body for each path.
type pages map[string]string

func (p pages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, ok := p[r.URL.Path]
	if !ok {
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = w.Write([]byte(strings.ReplaceAll(body, "{{host}}", r.Host)))
}
