//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/forge"
	"github.com/usher/usher/internal/test/kit/model"
)

// A reader types what docs/first-day.md says, in its order.
type reader struct {
	*kit.Screen
	t     *testing.T
	lines [][]string // each is the line, its mark and its text
}

func (r *reader) next(mark string) string {
	r.t.Helper()
	if len(r.lines) == 0 || r.lines[0][1] != mark {
		r.t.Fatalf("want a line after %q, and the page has %q", mark, r.lines)
	}
	text := r.lines[0][2]
	r.lines = r.lines[1:]
	return text
}

// run types the next command, and waits for some texts.
func (r *reader) run(texts ...string) {
	r.t.Helper()
	command := r.next("$")
	r.Press("clear; "+command+`; echo "status $? of $((`+fmt.Sprint(len(r.lines))+`))."`, "Enter")
	r.Await(texts...)
}

func (r *reader) status(code int) string { return fmt.Sprintf("status %d of %d.", code, len(r.lines)) }

// finish runs the next command to its end.
func (r *reader) finish(code int, texts ...string) {
	r.t.Helper()
	r.run(texts...)
	r.Await(r.status(code))
}

func (r *reader) say() {
	r.t.Helper()
	prompt := r.next(">")
	r.Press("-l", prompt)
	r.Await(prompt)
	r.Press("Enter")
}

func TestTheFirstDay(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	m, w, remote := model.Start(t), world{World: kit.NewWorld(t, kit.Self())}, forge.New(t)
	w.Workspace = w.Mkdir(w.Home, "app")
	bin := w.Mkdir(w.Outside, "bin")
	w.Symlink(agents.Tool(t, "claude"), bin+"/claude")
	w.Symlink(kit.Binary(t), bin+"/usher")
	w.Vars = append(m.Env("made-up-key"), "PATH="+bin+":/usr/bin:/bin", "PAGER=cat")
	w.Write(w.Home+"/.claude.json", fmt.Sprintf(`{"hasCompletedOnboarding": true, "projects": {%q: {"hasTrustDialogAccepted": true}}}`, w.Workspace))
	w.Write("../lib/add.sh", "add() { echo $(($1 - $2)); }\n")
	w.Write("test.sh", `. ../lib/add.sh; [ "$(add 2 3)" = 5 ]`)
	w.Write("CHANGELOG.md", "# Changes\n")
	remote.Publish(w.World, "acme/app.git")
	w.Write("notes.txt", "mine\n")
	m.Add(
		model.Shell("usher add-dir ../lib --reason 'the bug is in add.sh'"), model.Shell("sed -i 's/ - / + /' ../lib/add.sh"), model.Text("It passes now"),
		model.Shell("echo '- Add' >>CHANGELOG.md; git commit -qam Add; git push -q origin HEAD:agent/fix; git push -q origin HEAD:main"), model.Text("It is pushed"),
		model.Shell("git clean -fdx"), model.Text("It is tidy"),
	)
	page := w.Read(kit.ModuleRoot(), "docs/first-day.md")
	r := &reader{w.Terminal("sh"), t, regexp.MustCompile(`(?m)^([$>]) (.*)`).FindAllStringSubmatch(page, -1)}

	r.finish(0)
	r.finish(0)
	r.finish(2, "ls: cannot access '../lib': No such file or directory")
	r.run("shift+tab to cycle")
	ended := r.status(0)
	r.say()
	kit.Eventually(t, "the request", func() bool { return strings.Contains(w.Must("requests"), "add.sh") })
	r.Press("C-]")
	r.Await("> write in "+w.Home+"/lib", "o once")
	if dir := "testdata/screenshots"; survey.Exists(dir) {
		must(t, os.WriteFile(filepath.Join(dir, "panel.svg"), []byte(picture(strings.ReplaceAll(r.Tmux("capture-pane", "-p", "-e"), w.Home, "/home/me"))), 0o644))
	}
	r.Press("o")
	r.Await("It passes now")
	r.say()
	r.Await("It is pushed")
	w.equal(remote.Refs("acme/app.git"), "agent/fix main")
	w.equal(remote.Git("acme/app.git", "log", "--format=%s", "main..agent/fix"), "Add")
	r.say()
	r.Await("It is tidy")
	w.equal(w.Read("notes.txt"), "")
	r.say()
	r.Await(ended)

	r.finish(0)
	times := regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)
	if listed := strings.ReplaceAll(w.Must("checkpoints"), w.Home, "/home/me"); !strings.Contains(times.ReplaceAllString(page, ""), times.ReplaceAllString(listed, "")) {
		t.Fatalf("the page does not show:\n%s", listed)
	}
	r.finish(0, "notes.txt")
	r.run("notes.txt", "[y/N]")
	r.Press("y", "Enter")
	r.Await(r.status(0))
	w.equal(w.outside("sh test.sh; cat notes.txt; git log -1 --format=%s"), "mine\nAdd")
	r.finish(0, "agent/fix")
	if len(r.lines) > 0 {
		t.Errorf("not run: %q", r.lines)
	}
}
