package agent

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/dirs"
)

// A setup is a user's home outside, and a private home for their workspace.
type setup struct {
	t             *testing.T
	home, private string
	request       Request
	hidden        string // a path that the policy hides
}

func newSetup(t *testing.T, env ...string) *setup {
	home := t.TempDir()
	return &setup{t: t, home: home, private: t.TempDir(), request: Request{Dirs: dirs.Dirs{Home: home}, Env: env, Workspace: "/project", root: home}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *setup) write(name, text string) string {
	path := filepath.Join(s.home, name)
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

type files map[string]string

// writeAll puts files in the home, which is also the root for those under /etc.
func (s *setup) writeAll(all files) *setup {
	for name, text := range all {
		s.write(name, text)
	}
	return s
}

// tryOpen opens an instance whose routes are all at one port.
func (s *setup) tryOpen(agent string, port int, inside ...string) (*Instance, error) {
	p, err := must(Lookup(agent)).Survey(s.request)
	if err != nil {
		return nil, err
	}
	in, err := p.Open(Sandbox{
		HomeDir: s.private, Home: s.private, Env: inside,
		CanRead: func(path string) policy.Decision { return policy.Decision{Allowed: path != s.hidden} },
		Serve:   func(*Route) (string, error) { return fmt.Sprintf("http://127.0.0.1:%d", port), nil },
	})
	if err == nil {
		s.t.Cleanup(func() { _ = in.Close() })
	}
	return in, err
}

func (s *setup) survey(agent string) *Profile {
	s.t.Helper()
	p, err := must(Lookup(agent)).Survey(s.request)
	check(s.t, err)
	return p
}

func (s *setup) openAt(agent string, port int) *Instance {
	s.t.Helper()
	in, err := s.tryOpen(agent, port)
	check(s.t, err)
	return in
}

func (s *setup) open(agent string) *Instance { return s.openAt(agent, 4000) }

// inside returns all that an instance puts in the jail or shows in explain.
func inside(in *Instance) string {
	var all strings.Builder
	fmt.Fprintln(&all, in.Environ(nil), in.Layer)
	_ = filepath.WalkDir(in.dir, func(path string, d fs.DirEntry, _ error) error {
		if d.Type().IsRegular() {
			all.Write(must(os.ReadFile(path)))
		}
		return nil
	})
	return all.String()
}

// outside returns a context in which logins are refreshed directly, and every
// command prints "printed".
func outside(ctx context.Context) context.Context {
	return secret.WithOutside(ctx, secret.Outside{
		Transport: http.DefaultTransport, Report: func(string, string) {},
		Run: func(context.Context, secret.Command) (string, error) { return "printed\n", nil },
	})
}

// destinations returns the hosts and routes at which a value can call a model.
func destinations(p *Profile, value string) []string {
	var found []string
	add := func(place string, key secret.Secret, requests []string) {
		isModel := func(r string) bool { return strings.HasSuffix(r, "/messages") || strings.HasSuffix(r, "/responses") }
		if got, _ := key.Value(outside(context.Background())); got == value && slices.ContainsFunc(requests, isModel) {
			found = append(found, place)
		}
	}
	for _, key := range p.Secrets {
		add(key.Scopes[0].Host, key, key.Scopes[0].Requests)
	}
	for _, route := range p.routes {
		for _, key := range route.Keys() {
			add("route to "+route.Upstream(), key, route.Requests())
		}
	}
	return found
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}
