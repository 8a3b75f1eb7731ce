package agent

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/sys/dirs"
)

// A setup is a user's home outside, and a private home for their workspace.
type setup struct {
	t             *testing.T
	home, private string
	request       Request
}

func newSetup(t *testing.T, env ...string) *setup {
	home := t.TempDir()
	return &setup{t, home, t.TempDir(), Request{Dirs: dirs.Dirs{Home: home}, Env: env, Workspace: "/project"}}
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

func (s *setup) survey(agent string) *Profile {
	s.t.Helper()
	p, err := must(Lookup(agent)).Survey(s.request)
	check(s.t, err)
	return p
}

// openAt opens an instance whose routes are all at one port.
func (s *setup) openAt(agent string, port int) *Instance {
	s.t.Helper()
	in, err := s.survey(agent).Open(Home{Dir: s.private, At: s.private}, func(*Endpoint) (string, error) {
		return fmt.Sprintf("http://127.0.0.1:%d", port), nil
	})
	check(s.t, err)
	s.t.Cleanup(func() { _ = in.Close() })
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

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}
