// Package forge stands in for a git host: git http-backend behind a login, and
// as much of GitHub's API as gh needs for pull requests and runs.
package forge

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

// The made-up account.
const (
	User  = "octo"
	Token = "made-up-token-5b1f0c7e"
)

// A Forge is a handler with its repositories.
type Forge struct {
	t    testing.TB
	git  string
	root string

	mu       sync.Mutex
	requests []string
}

// New returns a forge with no repository.
func New(t testing.TB) *Forge {
	git, err := exec.LookPath("git")
	if err != nil {
		kit.Unavailable(t, "git is not installed; run scripts/install-tools")
	}
	return &Forge{t: t, git: git, root: t.TempDir()}
}

// Create makes an empty repository at a path such as acme/app.git.
func (f *Forge) Create(path string, flags ...string) {
	f.t.Helper()
	f.Git("", append([]string{"init", "--bare", "--template=", "--initial-branch=main", path}, flags...)...)
}

// Git runs git in a repository of the forge, and returns its output.
func (f *Forge) Git(path string, args ...string) string {
	f.t.Helper()
	cmd := exec.Command(f.git, args...)
	cmd.Dir, cmd.Env = filepath.Join(f.root, path), []string{"GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("git %q: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Refs returns the short names of a repository's refs, with spaces between.
func (f *Forge) Refs(path string) string {
	f.t.Helper()
	return strings.Join(strings.Fields(f.Git(path, "for-each-ref", "--format=%(refname:short)")), " ")
}

// Requests returns those that came with the token since the last call, each as
// its method and path and, for the API, its body.
func (f *Forge) Requests() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	requests := f.requests
	f.requests = nil
	return requests
}

func (f *Forge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	api := r.Host == "api.github.com" || strings.HasPrefix(r.URL.Path, "/api/")
	known := password == Token && (user == User || user == "x-access-token")
	if api {
		known = slices.Contains([]string{"token " + Token, "Bearer " + Token}, r.Header.Get("Authorization"))
	}
	if !known {
		w.Header().Set("WWW-Authenticate", `Basic realm="forge"`)
		http.Error(w, `{"message": "Bad credentials"}`, http.StatusUnauthorized)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	request := r.Method + " " + r.URL.Path
	if api {
		request += " " + string(body)
	}
	f.mu.Lock()
	f.requests = append(f.requests, request)
	f.mu.Unlock()
	if api {
		serveAPI(w, r, body)
		return
	}
	// Package cgi takes no body of unknown length.
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	backend := &cgi.Handler{
		Path: f.git, Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + f.root, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1", "REMOTE_USER=" + User},
	}
	backend.ServeHTTP(w, r)
}
