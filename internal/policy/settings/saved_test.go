package settings

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/policy"
)

func (w *world) scopes() []Scope { return []Scope{{Workspace: w.Workspace}, {User: true}} }

func (w *world) grant(s Scope, name string) []string {
	w.Helper()
	_, added, err := Grant(w.Dirs, s, policy.Write, []string{w.path(name)})
	w.must(err)
	return added
}

func (w *world) revoke(s Scope, name string) []string {
	w.Helper()
	_, removed, err := Revoke(w.Dirs, s, policy.Write, []string{w.path(name)})
	w.must(err)
	return removed
}

func forEachScope(t *testing.T, test func(*world, Scope)) {
	for i, name := range []string{"workspace", "user"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			test(w, w.scopes()[i])
		})
	}
}

func TestGrantsAreSavedOnceAndRevoked(t *testing.T) {
	forEachScope(t, func(w *world, s Scope) {
		w.mkdir("my [docs]*")
		w.link("alias", "my [docs]*")
		if first, again := w.grant(s, "my [docs]*"), w.grant(s, "alias"); len(first) != 1 || len(again) != 0 {
			w.Errorf("added %v, then %v", first, again)
		}
		w.expect("write T/my [docs]* pinned")
		if removed := w.revoke(s, "alias"); len(removed) != 1 || w.revoke(s, "alias") != nil {
			w.Errorf("removed %v", removed)
		}
		if _, added, err := Grant(w.Dirs, s, policy.Host, []string{"A.example", "a.example."}); err != nil || len(added) != 1 {
			w.Errorf("added %v, %v", added, err)
		}
		if _, _, err := Grant(w.Dirs, s, policy.Host, []string{"b.example", "http://c.example"}); err == nil {
			w.Error("saved a URL")
		}
		w.expect("host a.example")
		_, _, err := Revoke(w.Dirs, s, policy.Host, []string{"a.EXAMPLE"})
		w.must(err)
		w.expect()
	})
}

func TestASavedGrantDoesNotFollowAMovedLink(t *testing.T) {
	forEachScope(t, func(w *world, s Scope) {
		w.mkdir("docs", "home/mail")
		w.link("project/docs", "docs")
		w.grant(s, "project/docs")
		w.expect("write T/docs pinned")
		w.link("project/docs", "home/mail")
		w.expect("ignored write T/docs pinned")
		w.warns("P/docs no longer leads there")
		w.grant(s, "project/docs")
		w.expect("write H/mail pinned")
		w.must(os.Remove(w.path("project/docs")))
		w.revoke(s, "project/docs")
		w.expect()
	})
}

func TestUserGrantsKeepTheFileAndItsLink(t *testing.T) {
	const before = "// Mine.\n{\n  \"backend\": \"bwrap\", // faster here\n  \"permissions\": {\n    \"additionalDirectories\": [\n      \"~/notes\" // keep\n    ]\n  }\n}\n"
	w := newWorld(t)
	w.write("dotfiles/usher.json", before)
	w.link(userSettings, "dotfiles/usher.json")
	user := Scope{User: true}
	if added := w.grant(user, "home/notes"); added != nil {
		t.Errorf("added %v again", added)
	}
	w.grant(user, "docs")
	want := strings.Replace(before, `" // keep`, `", // keep`+"\n      \""+w.path("docs")+`"`, 1)
	if got := w.read("dotfiles/usher.json"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	w.revoke(user, "docs")
	link, _ := os.Readlink(w.path(userSettings))
	info, _ := os.Stat(link)
	if got := w.read(userSettings); got != before || link == "" || info.Mode() != 0o644 {
		t.Errorf("left %q, linked to %q, with %v", got, link, info)
	}
}

func TestAFileThatCannotBeParsedIsNeverOverwritten(t *testing.T) {
	forEachScope(t, func(w *world, s Scope) {
		file, _, err := Grant(w.Dirs, s, policy.Host, []string{"a.example"})
		w.must(err)
		name := strings.TrimPrefix(file, w.top)
		for _, text := range []string{`{"version": 1,, }`, `{"version": 2}`, ""} {
			w.write(name, text)
			if _, _, err := Grant(w.Dirs, s, policy.Write, []string{w.top}); err == nil || w.read(name) != text {
				w.Errorf("%q became %q: %v", text, w.read(name), err)
			}
		}
	})
}

// saver starts a process that saves count directories in both scopes.
func (w *world) saver(name string, count int) *exec.Cmd {
	cmd := exec.Command(os.Args[0], w.top, name, fmt.Sprint(count))
	cmd.Env, cmd.Stderr = []string{"USHER_TEST_SAVER=1", "GORACE=atexit_sleep_ms=0"}, os.Stderr
	return cmd
}

func TestMain(m *testing.M) {
	if os.Getenv("USHER_TEST_SAVER") == "" {
		os.Exit(m.Run())
	}
	w := worldAt(nil, os.Args[1])
	for i := 0; fmt.Sprint(i) != os.Args[3]; i++ {
		for _, s := range w.scopes() {
			if _, _, err := Grant(w.Dirs, s, policy.Write, []string{w.path(fmt.Sprint(os.Args[2], "-", i))}); err != nil {
				panic(err)
			}
		}
		fmt.Println("saved")
	}
}

// pinned counts the rules in the user's layer and in the workspace's.
func (w *world) pinned() (counts [2]int) {
	for i, layer := range w.load().Layers {
		for _, r := range layer.Rules {
			if counts[i]++; !r.NoFollow {
				w.Errorf("%s has no pin", r.Target)
			}
		}
	}
	return counts
}

func TestConcurrentSavesLoseNothing(t *testing.T) {
	w := newWorld(t)
	var savers []*exec.Cmd
	for i := range 20 {
		savers = append(savers, w.saver(fmt.Sprint("d", i), 1))
		w.must(savers[i].Start())
	}
	for _, saver := range savers {
		w.must(saver.Wait())
	}
	if got := w.pinned(); got != [2]int{20, 20} {
		t.Errorf("saved %v of 20", got)
	}
}

func TestAKillDuringASaveLeavesAWholeFile(t *testing.T) {
	w := newWorld(t)
	random := rand.New(rand.NewPCG(1, 2))
	var before [2]int
	for round := range 25 {
		saver := w.saver(fmt.Sprint("d", round), -1)
		out, err := saver.StdoutPipe()
		w.must(err)
		w.must(saver.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		w.must(err)
		time.Sleep(time.Duration(random.IntN(4000)) * time.Microsecond) // any moment will do
		w.must(saver.Process.Kill())
		_ = saver.Wait()
		after := w.pinned()
		if after[0] <= before[0] || after[1] <= before[1] {
			t.Fatalf("round %d: %v grants became %v", round, before, after)
		}
		before = after
	}
	w.must(w.saver("last", 1).Run())
	for _, dir := range []string{w.Dirs.Config, filepath.Join(w.Dirs.State, "grants")} {
		if drafts, _ := filepath.Glob(filepath.Join(dir, ".*")); drafts != nil {
			t.Errorf("left behind: %v", drafts)
		}
	}
}
