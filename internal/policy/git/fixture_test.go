package git

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
)

// A machine is a directory with a home in it. Its methods take relative paths.
type machine struct {
	testing.TB
	base string
}

func newMachine(t testing.TB) machine {
	base, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	m := machine{t, base}
	m.write("home/.gitconfig", "[user]\nname = owner\nemail = owner@example.com\n[protocol \"file\"]\nallow = always\n")
	return m
}

func (m machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m machine) path(rel string) string { return filepath.Join(m.base, rel) }

func (m machine) write(rel, text string) {
	m.Helper()
	m.must(os.MkdirAll(filepath.Dir(m.path(rel)), 0o755))
	m.must(os.WriteFile(m.path(rel), []byte(text), 0o644))
}

func (m machine) git(dir string, args ...string) string {
	m.Helper()
	m.must(os.MkdirAll(m.path(dir), 0o755))
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = m.path(dir), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + m.path("home"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		m.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func (m machine) repo(dir string) {
	m.Helper()
	m.git(dir, "init", "-q")
	m.git(dir, "commit", "-q", "--allow-empty", "-m", "first")
}

func (m machine) request(workspace string, more ...string) Request {
	req := Request{Dirs: dirs.Dirs{Home: m.path("home"), State: m.path("state")}, Workspace: m.path(workspace)}
	for _, root := range append(more, workspace) {
		m.must(os.MkdirAll(m.path(root), 0o755))
		req.Roots = append(req.Roots, m.path(root))
	}
	return req
}

type outcome struct {
	machine
	*policy.Policy
}

func (m machine) survey(req Request) outcome {
	m.Helper()
	roots := policy.Layer{Origin: policy.User}
	roots.Add(policy.Write, "test", req.Roots...)
	p, err := policy.Resolve(policy.Frame{Workspace: req.Workspace, Home: req.Dirs.Home}, roots, Survey(req).Layer)
	m.must(err)
	return outcome{m, p}
}

// has checks the access to each path. Absent stands for any that is not real.
func (o outcome) has(want policy.Access, paths ...string) outcome {
	o.Helper()
	for _, path := range paths {
		if got, rule := o.Access(o.path(path)); got != want && (got.Real() || want.Real()) {
			o.Errorf("%s has access %d by %+v; want %d", path, got, rule, want)
		}
	}
	return o
}

func (o outcome) says(text string) outcome {
	o.Helper()
	for _, note := range o.Notes() {
		if strings.Contains(note.Message, text) {
			return o
		}
	}
	o.Errorf("no note says %q: %v", text, o.Notes())
	return o
}
