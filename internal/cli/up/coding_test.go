package up_test

import (
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/forge"
	"github.com/usher/usher/internal/test/kit/hubtest"
	"github.com/usher/usher/internal/test/kit/model"
)

const report = "## Fixed\n\n`add` subtracted. I changed one line:\n\n~~~sh\n# see ```add``` in lib.sh\nadd() { echo $(($1 + $2)); }\n~~~\n\n" +
	"| Test | Before | After |\n|---|---|--:|\n| add | fails | passes |\n\n1. Committed\n2. **Pushed**"

func sh(t *testing.T, w *kit.World, script string) string {
	t.Helper()
	r := w.Finish(w.Program("sh", "-ec", script))
	if r.Code != 0 {
		t.Fatalf("%s: %s", script, r.Stderr)
	}
	return strings.TrimSpace(r.Stdout)
}

// project makes the workspace a checkout of a private remote, with a bug and a test that finds it.
func project(t *testing.T, w *kit.World) *forge.Forge {
	f := forge.New(t)
	w.Write("lib.sh", "add() { echo $(($1 - $2)); }\n")
	w.Write("test.sh", `. ./lib.sh; [ "$(add 2 3)" = 5 ] && echo TESTS PASS`+"\n")
	w.Write(".gitignore", "*.log\n")
	w.Write("private.txt", "kept\n")
	w.Write(".usher/settings.json", `{"sandbox": {"filesystem": {"denyRead": ["private.txt"]}}}`)
	f.Publish(w, "acme/app.git")
	return f
}

func TestACodingSeatFixesABugAndHandsBackABranch(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	m, w := model.Start(t), kit.NewWorld(t, kit.Self())
	bin := w.Mkdir(w.Outside, "bin")
	w.Symlink(agents.Tool(t, "claude"), bin+"/claude")
	w.Vars = append(m.Env("made-up-key"), "PATH="+bin+":/usr/bin:/bin", "USER=owner")
	remote := project(t, w)
	const checkout = "git status --porcelain; git for-each-ref; cat lib.sh"
	before := sh(t, w, checkout)
	up := hubtest.Start(t, w.Command("up", "--repo", ".", "--allow-push", "usher/*"))
	up.Await("Everyone in it can make these seats run commands: owner")
	clone := strings.Replace(strings.Fields(up.Await(`clone +~\S+`))[1], "~", w.Home, 1)
	const seat, branch = "claude-work", "usher/claude-work/work"
	b := newBrowser(t)
	b.Do(chromedp.Navigate(up.Await(linkPattern)))
	b.See(".chips", "@"+seat)

	m.Add(
		model.Shell(`cat "$(find `+w.Home+`/`+state+`/seats/attachments -name '*.txt')"; cat private.txt`),
		model.Shell("sed -i 's/ - / + /' lib.sh; sh test.sh | tee run.log"),
		model.Shell("git commit -qam 'Add, do not subtract' && git push -q; git push -q origin HEAD:usher/other/work; usher allow-host docs.example --reason 'to read the manual'"),
		model.Text(report),
	)
	b.Do(chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{w.Write(w.Outside+"/bug report.txt", "2 + 3 GIVES -1")}))
	b.See(".attached button:enabled", "bug report.txt")
	b.Fill("[name=content]", "@"+seat+" please fix the attached bug\r")
	b.See(".changes", "changed 1 file")
	results := strings.Join(m.Last().Results, "\n")
	if !strings.Contains(results, "GIVES -1") || !strings.Contains(results, "TESTS PASS") || strings.Contains(results, "kept") {
		t.Errorf("want the upload read, the test passed and the denied file unread:\n%s", results)
	}
	if refs, author := remote.Refs("acme/app.git"), remote.Git("acme/app.git", "log", "-1", "--format=%an %s", branch); refs != "main "+branch || author != seat+" (usher seat) Add, do not subtract" {
		t.Errorf("the remote has %q, and the commit is %q", refs, author)
	}
	if shared := sh(t, w, "find "+clone+" -type f -links +1"); sh(t, w, checkout) != before || shared != "" {
		t.Errorf("the checkout changed, or shares files with the clone: %s", shared)
	}
	b.See(".changes", "pushed "+branch)
	b.See(".turn .notice", "The push of usher/other/work failed: it does not match usher/"+seat+"/*. Ask it to push")
	b.See(".turn .request", "usher approve")
	b.See(".message table", "passes")
	b.See(".message .file", "bug report.txt")
	b.Eval("void (navigator.clipboard.writeText = async (text) => { window.copied = text })")
	b.Do(chromedp.Click(chromedp.CSS(".code [data-copy]")))
	if copied := b.Eval("window.copied"); copied != "# see ```add``` in lib.sh\nadd() { echo $(($1 + $2)); }\n" {
		t.Errorf("copied %q", copied)
	}
	if requests := b.Eval("[...document.querySelectorAll('.request')].map((e) => e.innerText)"); strings.Count(requests, "Asks for") != 1 {
		t.Fatalf("want one request: %s\n%s", requests, w.Must("log"))
	}
	b.look("coding")
	approve := strings.Fields(b.Eval("document.querySelector('.request .command code').innerText"))

	b.Follow(".changes header a")
	b.See(".patch .added", "+add() { echo $(($1 + $2)); }")
	if page := b.Eval("document.body.innerText"); strings.Contains(page, "run.log") {
		t.Errorf("the diff holds an ignored file:\n%s", page)
	}
	b.look("diff")
	b.Follow(`#sidebar a[href="/seats"]`)
	b.See(".seat .request", "docs.example")
	b.See(".seat .met", "usher/"+seat+"/*")
	b.look("coding-seat")
	w.Must(approve[1:]...)
	b.Follow(`#sidebar .pods a`)
	b.See(".turn", "has been answered")

	undo := func() {
		b.Eval("window.confirm = () => true")
		b.Do(chromedp.Click(chromedp.CSS(`form[action$="/undo"] button`)))
	}
	later := w.Write(clone+"/later.txt", "the operator's")
	undo()
	b.See(".changes", "The clone has changed since that turn")
	must(t, os.Remove(later))
	undo()
	b.See(".changes .status", "Undone")
	if got := sh(t, w, "cd "+clone+"; git log --format=%s; cat lib.sh"); got != "first\nadd() { echo $(($1 - $2)); }" {
		t.Errorf("after the undo: %s", got)
	}

	m.Add(model.Shell("touch begun; sleep 600"))
	b.Fill("[name=content]", "@"+seat+" take your time\r")
	kit.Eventually(t, "the command", func() bool { return w.Exists(clone, "begun") })
	b.See(".activity", "Stop")
	b.look("running")
	b.Do(chromedp.Click(chromedp.CSS(`form[action$="/stop"] button`)))
	b.See(".turn", "was stopped by owner")

	owner := savedLogin(t, w)
	asked := len(m.Requests())
	owner.Do("POST /api/pods/"+owner.Do("GET /api/pods", "").Get("0._id")+"/visibility", `{"tier": "community"}`)
	b.Fill("[name=content]", "@"+seat+" now in public\r")
	b.See(".turn", "takes no turn in a public pod")
	if len(m.Requests()) != asked {
		t.Error("the model was asked in a public pod")
	}
	if complaints := b.Console.String(); complaints != "" {
		t.Errorf("the browser complained:\n%s", complaints)
	}
}
