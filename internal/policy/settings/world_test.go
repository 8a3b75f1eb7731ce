package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
)

const (
	userSettings    = "home/.config/usher/settings.json"
	userClaude      = "home/.claude/settings.json"
	projectSettings = "project/.usher/settings.json"
	projectClaude   = "project/.claude/settings.json"
)

// A world is a home and a project side by side. Paths in tests are relative to
// their parent, and results show them as H, P and T.
type world struct {
	testing.TB
	Request
	top string
}

func newWorld(t testing.TB) *world {
	w := worldAt(t, realPath(t.TempDir()))
	w.mkdir("home", "project/.git")
	return w
}

func worldAt(t testing.TB, top string) *world {
	w := &world{TB: t, top: top}
	w.Workspace, w.Env = w.path("project"), dirs.Environ{"HOME=" + w.path("home")}
	w.Dirs, _ = dirs.Find(w.Env)
	return w
}

func (w *world) path(name string) string { return filepath.Join(w.top, name) }

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) mkdir(names ...string) {
	for _, name := range names {
		w.must(os.MkdirAll(w.path(name), 0o755))
	}
}

func (w *world) write(name, text string) {
	w.mkdir(filepath.Dir(name))
	w.must(os.WriteFile(w.path(name), []byte(strings.ReplaceAll(text, "<top>", w.top)), 0o644))
}

func (w *world) read(name string) string {
	text, err := os.ReadFile(w.path(name))
	w.must(err)
	return string(text)
}

func (w *world) link(name, target string) {
	w.mkdir(filepath.Dir(name))
	w.must(os.RemoveAll(w.path(name)))
	w.must(os.Symlink(w.path(target), w.path(name)))
}

func (w *world) named(text string) {
	w.write("named/policy.json", text)
	w.Named = []string{w.path("named/policy.json")}
}

func (w *world) trust() {
	w.Helper()
	review, err := NewReview(w.Request)
	w.must(err)
	w.must(review.Accept())
}

func (w *world) short(s string) string {
	return strings.NewReplacer(w.Dirs.Home, "H", w.path("project"), "P", w.top, "T").Replace(s)
}

// load also checks that the layers are fit for a policy.
func (w *world) load() *Loaded {
	w.Helper()
	loaded, err := Load(w.Request)
	w.must(err)
	_, err = policy.Resolve(policy.Frame{Workspace: w.Workspace, Home: w.Dirs.Home}, loaded.Layers...)
	w.must(err)
	return loaded
}

// expect compares all rules, in order, and returns what was loaded.
func (w *world) expect(want ...string) *Loaded {
	w.Helper()
	loaded := w.load()
	var got []string
	for _, layer := range loaded.Layers {
		for _, r := range layer.Rules {
			line := string(r.Kind) + " " + r.Target
			if r.Glob {
				line += " glob"
			}
			if len(r.Except) > 0 {
				line += " except " + strings.Join(r.Except, " ")
			}
			if r.Additive {
				line += " additive"
			}
			if r.NoFollow {
				line += " pinned"
			}
			if !r.Active() {
				line = "ignored " + line
			}
			got = append(got, w.short(line))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("rules (-want +got):\n%s", diff)
	}
	return loaded
}

// warns checks that the warnings hold these texts, one each, in order.
func (w *world) warns(want ...string) {
	w.Helper()
	var got []string
	for _, layer := range w.load().Layers {
		for _, note := range layer.Notes {
			if note.Level == policy.Warning {
				got = append(got, w.short(note.Source+": "+note.Message))
			}
		}
	}
	w.linesHold(got, want)
}

// fails checks that the lines of Load's error hold these texts.
func (w *world) fails(want ...string) {
	w.Helper()
	_, err := Load(w.Request)
	if err == nil {
		w.Fatalf("loaded, but want an error with %q", want)
	}
	w.linesHold(strings.Split(w.short(err.Error()), "\n"), want)
}

func (w *world) linesHold(got, want []string) {
	w.Helper()
	same := len(got) == len(want)
	for i := 0; same && i < len(got); i++ {
		same = strings.Contains(got[i], want[i])
	}
	if !same {
		w.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func fixture(t testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
