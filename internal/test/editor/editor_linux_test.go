package editor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/browser"
)

// An editor is code-server with the extension, open in a browser.
type editor struct {
	*browser.Tab
	t        *testing.T
	w        *kit.World
	commands int
}

const (
	toast    = ".notification-list-item"
	row      = ".part.sidebar .monaco-list-row"
	terminal = ".terminal-wrapper.active .xterm-rows"
)

// Terminals are drawn as text, so that they can be read.
const userSettings = `{"terminal.integrated.gpuAcceleration": "off", "security.workspace.trust.enabled": false, "workbench.startupEditor": "none",
	"workbench.secondarySideBar.defaultVisibility": "hidden", "chat.disableAIFeatures": true, "git.enabled": false, "workbench.reduceMotion": "on"}`

// vsix is where the built extension is, for the test's second run.
func vsix() string { return filepath.Join(kit.ModuleRoot(), "dist/usher.vsix") }

// isolate builds the extension, and then is agents.Isolate.
func isolate(t *testing.T) bool {
	if !agents.Isolated() {
		build := exec.Command(filepath.Join(kit.ModuleRoot(), "scripts/build-vsix"))
		build.Env = append(os.Environ(), "PATH="+filepath.Dir(agents.Tool(t, "node"))+":"+os.Getenv("PATH"))
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	return agents.Isolate(t)
}

// open starts the editor on a workspace file, with bin first on its PATH.
func open(t *testing.T, w *kit.World, bin, workspace string) *editor {
	tools := agents.Editor(t)
	w.Vars = append(w.Vars, "PATH="+tools+":/usr/bin:/bin", "SHELL=/bin/sh")
	w.Write(w.Home+"/.profile", "export PATH="+bin+":/usr/bin:/bin\n") // the editor asks a login shell
	w.Write(w.Home+"/.local/share/code-server/User/settings.json", userSettings)
	if r := w.Finish(w.Program(tools+"/code-server", "--install-extension", vsix())); r.Code != 0 {
		t.Fatalf("%+v", r)
	}
	var log kit.Transcript
	const address = "127.0.0.1:8080" // the network is the test's own
	server := w.Program(tools+"/code-server", "--auth=none", "--bind-addr="+address, "--disable-telemetry", "--disable-update-check", "--disable-proxy")
	server.Stdout, server.Stderr, server.SysProcAttr.Setpgid = &log, &log, true
	server.Cancel = func() error { return syscall.Kill(-server.Process.Pid, syscall.SIGKILL) }
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	e := &editor{Tab: browser.Open(t), t: t, w: w}
	log.Await(t, "HTTP server listening")
	e.Do(chromedp.EmulateViewport(1400, 900), chromedp.Navigate("http://"+address+"/?workspace="+workspace))
	e.wait(".activitybar [aria-label^=usher]")
	return e
}

func (e *editor) wait(selector string) {
	e.t.Helper()
	e.See(selector, "")
}

// click presses the mouse on the first element that shows some text.
func (e *editor) click(selector, text string, options ...chromedp.MouseOption) {
	e.t.Helper()
	e.See(selector, text)
	var x, y float64
	var last string
	kit.Eventually(e.t, selector+" to stay in its place", func() bool {
		time.Sleep(100 * time.Millisecond)
		before := last
		last = e.Eval(`((r) => r ? [r.x + r.width/2, r.y + r.height/2].join(" ") : "")([...document.querySelectorAll(%q)].find((e) => e.innerText.includes(%q))?.getBoundingClientRect())`, selector, text)
		_, err := fmt.Sscan(last, &x, &y)
		return err == nil && last == before
	})
	e.Do(chromedp.MouseEvent("mouseMoved", x, y), chromedp.MouseClickXY(x, y, options...))
}

// choose picks from the list at the top of the window.
func (e *editor) choose(text string) {
	e.t.Helper()
	e.click(".quick-input-list .monaco-list-row", text)
}

// command runs one from the palette.
func (e *editor) command(title string) {
	e.t.Helper()
	e.Do(chromedp.KeyEvent(kb.F1))
	kit.Eventually(e.t, "the palette", func() bool { return e.Eval("document.activeElement.value") == ">" })
	e.Do(chromedp.KeyEvent(title))
	e.choose(title)
}

func (e *editor) button(text string) {
	e.t.Helper()
	e.click(".monaco-button", text)
}

// write types in the terminal, which would take each of chromedp's key events twice.
func (e *editor) write(text string) {
	e.Eval(`document.querySelector(".terminal-wrapper.active textarea").dispatchEvent(new InputEvent("input", {inputType: "insertText", data: %q}))`, text)
}

// begin types a line in the terminal. The result waits for its end, and says whether it succeeded.
func (e *editor) begin(line string) func() bool {
	e.t.Helper()
	e.commands++
	end := fmt.Sprintf("end %d: ", e.commands)
	e.write(fmt.Sprintf("%s; echo end $((%d)): $?", line, e.commands))
	e.write("\r")
	return func() bool {
		e.t.Helper()
		e.See(terminal, end)
		return strings.Contains(e.Eval("document.querySelector(%q).innerText", terminal), end+"0")
	}
}

func (e *editor) run(line string) bool {
	e.t.Helper()
	return e.begin(line)()
}

func (e *editor) clear() { e.command("Notifications: Clear All Notifications") }

// look saves a picture, if testdata/screenshots exists.
func (e *editor) look(name string) {
	if _, err := os.Stat("testdata/screenshots"); err == nil {
		png, _ := chromedp.Run(e.Ctx, chromedp.CaptureScreenshot())
		e.w.Write(filepath.Join(kit.ModuleRoot(), "internal/test/editor/testdata/screenshots", name+".png"), string(png))
	}
}
