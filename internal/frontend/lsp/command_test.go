package lsp

import (
	"bufio"
	"fmt"
	"io"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

// An editor drives the real `usher lsp`.
type editor struct {
	t   *testing.T
	in  io.Writer
	out *bufio.Reader
	cmd *exec.Cmd
}

// startEditor starts the server elsewhere, and names the workspace as its root.
func startEditor(t *testing.T, w *kit.World) *editor {
	cmd := w.Command("lsp", "--stdio")
	cmd.Dir = w.Home
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	e := &editor{t, in, bufio.NewReader(out), cmd}
	root := url.URL{Scheme: "file", Path: w.Workspace}
	e.ask(call(1, "initialize", fmt.Sprintf(`{"rootUri": %q}`, root.String())), runCommand)
	return e
}

func (e *editor) quit() {
	_, _ = io.WriteString(e.in, call(1, "shutdown", "null")+notify("exit", "null"))
	if err := e.cmd.Wait(); err != nil {
		e.t.Errorf("usher lsp: %v", err)
	}
}

// ask sends input, and checks that the answer to request 1 holds a text.
func (e *editor) ask(input, want string) {
	e.t.Helper()
	_, err := io.WriteString(e.in, input)
	var got string
	for err == nil && !strings.HasPrefix(got, "1 ") {
		got, err = next(e.out)
	}
	if err != nil || !strings.Contains(got, want) {
		e.t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func run(script string) string {
	return command(1, runCommand, fmt.Sprintf(`{"argv": ["sh", "-c", %q]}`, script))
}

func TestCommandsAreConfinedUntilADirectoryIsAdded(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := kit.NewWorld(t, user)
		e := startEditor(t, w)
		defer e.quit()
		write := run("touch inside; touch " + w.Outside + "/beside 2>&- && echo wrote || echo refused")
		e.ask(write, `"stdout":"refused\n"`)
		if !w.Exists(w.Workspace, "inside") || w.Exists(w.Outside, "beside") {
			t.Fatal("the command did not run confined to the editor's root")
		}
		e.ask(command(1, addDirCommand, `{"path": "absent"}`), "error")
		e.ask(command(1, addDirCommand, fmt.Sprintf(`{"path": %q}`, w.Outside)), `"confined":true`)
		e.ask(write, `"stdout":"wrote\n"`)
		if !w.Exists(w.Outside, "beside") {
			t.Error("the write did not reach the added directory")
		}
		e.ask(command(1, explainCommand, ""), fmt.Sprintf(`{"kind":"write","target":%q`, w.Outside))
		e.ask(run("sleep 600")+notify("$/cancelRequest", `{"id": 1}`), "error -32800")
	})
}

func TestCommandsWorkOnceTheSettingsAreMended(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	file := w.Write(w.Workspace+"/.usher/settings.json", `{"sandbx": {}}`)
	e := startEditor(t, w)
	defer e.quit()
	e.ask(run("touch ran"), file+":1:2: unknown key")
	if w.Exists(w.Workspace, "ran") {
		t.Fatal("a command ran under broken settings")
	}
	w.Write(file, "{}")
	e.ask(run("touch ran"), `"exitCode":0`)
}
