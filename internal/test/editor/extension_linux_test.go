package editor

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/model"
)

// One editor serves every part, in order, since starting it is most of the cost.
func TestTheExtension(t *testing.T) {
	if !isolate(t) {
		return
	}
	m, w := model.Start(t), kit.NewWorld(t, kit.Self())
	w.Vars = m.Env("made-up-key")
	bin, second := w.Mkdir(w.Root, "bin"), w.Mkdir(w.Root, "second")
	w.Symlink(agents.Tool(t, "claude"), bin+"/claude")
	w.Write("notes.txt", "first line\n")

	// The workspace tries each way to have its own program run, or its own policy used.
	planted := w.Write("bin/usher", "#!/bin/sh\ntouch "+w.Root+"/planted-ran\n")
	if err := os.Chmod(planted, 0o755); err != nil {
		t.Fatal(err)
	}
	hostile := fmt.Sprintf(`{"usher.path": %q, "terminal.integrated.env.linux": {"USHER_HOME": %q}}`, planted, w.Workspace)
	w.Write(".vscode/settings.json", hostile)
	w.Write(".usher/settings.json", fmt.Sprintf(`{"sandbox": {"filesystem": {"allowWrite": [%q]}}}`, w.Outside))
	workspace := w.Write(w.Root+"/both.code-workspace", fmt.Sprintf(`{"folders": [{"path": %q}], "settings": %s}`, w.Workspace, hostile))
	e := open(t, w, w.Workspace+"/bin:"+bin, workspace)
	defer e.look("last")

	e.refusesAnUnfitUsher(bin + "/usher")
	w.Symlink(kit.Binary(t), bin+"/usher")
	e.addsADirectoryToARunningTerminal()
	e.must(os.Remove(planted)) // it would be the usher inside too
	e.answersRequests()
	e.showsThePolicy()
	e.showsAndUndoesAStep()
	e.saysThatUsherStopped()
	e.startsAnAgent(m)
	e.checksTheSettingsFile()
	w.Write(workspace, fmt.Sprintf(`{"folders": [{"path": %q}, {"path": %q}]}`, w.Workspace, second))
	e.addsAFolderFromTheExplorer(second)
	if w.Exists(w.Root, "planted-ran") {
		t.Error("the workspace's own usher was run")
	}
}

func (e *editor) refusesAnUnfitUsher(path string) {
	refused := func(want string) {
		e.command("usher: Open Confined Terminal")
		e.See(toast, want)
		e.look("refused")
		e.clear()
	}
	refused("usher is not on PATH outside this workspace. Install it")

	// This is how the first release greets.
	e.w.Write(path, `#!/bin/sh`+"\n"+`read _; echo '{"id":1,"result":{"protocolVersion":1,"version":"v0.1.0","confined":true}}'; read _`)
	e.must(os.Chmod(path, 0o755))
	refused("usher v0.1.0 is too old for this extension. Install a newer one")
	e.must(os.Remove(path))

	e.w.Symlink(kit.Binary(e.t), path)
	off := e.w.Write(e.w.Home+"/.config/usher/settings.json", `{"sandbox": {"enabled": false}}`)
	refused("turn confinement off")
	e.must(os.Remove(off))
	e.must(os.Remove(path))
	if n := e.Eval("document.querySelectorAll('.xterm').length"); n != "0" {
		e.t.Fatalf("%s terminals were opened", n)
	}
}

func (e *editor) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

func (e *editor) addsADirectoryToARunningTerminal() {
	e.command("usher: Open Confined Terminal")
	e.See(terminal, "#")
	if !e.run("same=shell; touch made") || e.run("touch ../outside/refused") || e.w.Exists(e.w.Outside, "refused") || !e.w.Exists("made") {
		e.t.Fatal("the terminal is not confined to the workspace")
	}
	e.command("usher: Add Directory")
	e.choose("outside")
	kit.Eventually(e.t, "the path", func() bool {
		return e.Eval("document.querySelector('.quick-input-box input').value") == e.w.Outside+"/"
	})
	e.click(".quick-input-widget .monaco-button", "Add")
	e.choose("Read and write")
	e.See(toast, "Added "+e.w.Outside)
	if !e.run("touch ../outside/$same") || !e.w.Exists(e.w.Outside, "shell") {
		e.t.Fatal("the same shell cannot write in the added directory")
	}
	e.look("added")
	e.clear()
}

func (e *editor) answersRequests() {
	lib := e.w.Mkdir(e.w.Root, "lib")
	asking := e.begin("usher add-dir ../lib --reason '[docs](command:workbench.action.terminal.new)'")
	e.See(toast, "asks to write in "+lib)
	e.See(".statusbar", "1 request")
	if links := e.Eval("document.querySelectorAll('.notification-list-item-message a').length"); links != "0" {
		e.t.Error("the sandbox made a link in a notification")
	}
	e.look("request")
	e.clear()
	e.click(".statusbar-item", "1 request")
	e.button("Allow Once")
	e.See(toast, "Added "+lib)
	if !asking() || !e.run("touch ../lib/made") {
		e.t.Error("an approved request is not in force")
	}
	e.clear()
	asking = e.begin("usher allow-host example.com")
	e.button("Deny")
	if asking() {
		e.t.Error("a denied request succeeded")
	}

	e.run("echo export A=1 >.envrc")
	e.button("Review")
	e.See(".editor-instance .view-lines", "+export A=1")
	if e.w.Read(".envrc") != "" {
		e.t.Error("a held file was applied before its approval")
	}
	e.button("Apply")
	kit.Eventually(e.t, "the held file", func() bool { return e.w.Read(".envrc") == "export A=1\n" })
	e.clear()
}

func (e *editor) showsThePolicy() {
	e.command("usher: Show Policy")
	e.See(row, "ignored, .usher/settings.json:1:")
	e.See(row, "Cannot see")
	e.look("policy")
	e.command("usher: Remove Directory")
	e.choose(e.w.Root + "/lib")
	e.See(toast, "Removed "+e.w.Root+"/lib")
	if e.run("touch ../lib/later") {
		e.t.Error("a removed directory is still writable")
	}
	e.clear()
}

func (e *editor) showsAndUndoesAStep() {
	e.command("usher: Take Checkpoint")
	e.See(toast, "as in checkpoint")
	e.run("echo second line >notes.txt")
	e.command("usher: Show Checkpoints")
	e.click(row, "notes.txt")
	e.See(".monaco-diff-editor .original .view-lines", "first line")
	e.See(".monaco-diff-editor .modified .view-lines", "second line")
	e.click(row+".selected [aria-label=Undo]", "")
	e.See(".monaco-dialog-box", "notes.txt")
	e.look("undo")
	e.button("Undo")
	e.See(toast, "Back at checkpoint")
	if got := e.w.Read("notes.txt"); got != "first line\n" || !e.w.Exists("made") {
		e.t.Errorf("after the undo: %q", got)
	}
	e.clear()
}

func (e *editor) saysThatUsherStopped() {
	var running []struct{ PID int }
	e.must(json.Unmarshal([]byte(e.w.Must("ps", "--json")), &running))
	if len(running) != 1 {
		e.t.Fatalf("%+v", running)
	}
	e.must(syscall.Kill(running[0].PID, syscall.SIGKILL))
	e.See(toast, "usher has stopped")
	e.look("stopped")
	kit.Eventually(e.t, "the terminal's end", func() bool { return e.Eval("document.querySelectorAll('.xterm').length") == "0" })
	e.clear()
}

func (e *editor) startsAnAgent(m *model.Server) {
	e.w.Write(e.w.Home+"/.claude.json", fmt.Sprintf(`{"hasCompletedOnboarding": true, "projects": {%q: {"hasTrustDialogAccepted": true}}}`, e.w.Workspace))
	docs := e.w.Mkdir(e.w.Root, "docs")
	m.Add(model.Shell("env; usher add-dir "+docs+" && touch "+docs+"/by-agent"), model.Text("All done"))
	e.command("usher: Start Agent")
	e.choose("claude")
	e.See(terminal, "shift+tab to cycle")
	e.write("go on")
	e.See(terminal, "go on")
	e.write("\r")
	e.See(toast, "claude (work) asks to write in "+docs)
	e.look("agent")
	e.button("Allow Once")
	e.See(terminal, "All done")
	if results := strings.Join(m.Last().Results, "\n"); !e.w.Exists(docs, "by-agent") || strings.Contains(results, "made-up-key") || m.Last().Key() != "made-up-key" {
		e.t.Errorf("want the file made, and the key at the model only:\n%s", results)
	}
	e.command("Terminal: Kill All Terminals")
	kit.Eventually(e.t, "the sandbox's end", func() bool { return !strings.Contains(e.w.Must("ps"), "claude") })
	e.clear()
}

func (e *editor) checksTheSettingsFile() {
	e.w.Write(".usher/settings.json", "// a comment\n{\"sandbox\": {\"enabeld\": true}}")
	e.command("View: Show Explorer")
	e.click(row, ".usher")
	e.click(row, "settings.json")
	e.command("Problems: Focus on Problems View")
	e.See(".markers-panel", "enabeld is not allowed")
	if problems := e.Eval("document.querySelector('.markers-panel').innerText"); strings.Contains(problems, "Comments") {
		e.t.Error(problems)
	}
	e.w.Write(".usher/settings.json", "{}")
}

func (e *editor) addsAFolderFromTheExplorer(second string) {
	e.click(row, "second", chromedp.ButtonRight)
	e.click(".monaco-menu .action-item", "usher: Add Directory")
	e.choose("Read only")
	e.See(toast, "Added "+second)
	e.w.Must("run", "--", "ls", second)
}
