package shell

import (
	"context"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

// maxTyped is where the line editor stops taking characters.
const maxTyped = 4096

func (t *terminal) readLine(ctx context.Context, continued bool) (string, error) {
	// A new editor for each line, as one cannot drop a line that Ctrl-C ends.
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{readerFunc(func(p []byte) (int, error) { return t.nextKey(ctx, p) }), t.out}, t.prompt(continued))
	if t.history == nil {
		t.history = editor.History
	}
	editor.History = t.history
	editor.AutoCompleteCallback = func(line string, pos int, key rune) (string, int, bool) {
		if key != '\t' {
			return "", 0, false
		}
		more := complete(ctx, t.sb, t.dir, line[:pos])
		return line[:pos] + more + line[pos:], pos + len(more), true
	}
	_ = editor.SetSize(t.size()) // nothing is drawn yet
	t.setEditor(editor)
	line, err := editor.ReadLine()
	t.setEditor(nil)
	if err != nil {
		t.say("")
	} else if utf8.RuneCountInString(line) >= maxTyped {
		err = badLine{fmt.Errorf("the line is over the limit of %d characters, and was not run; put it in a script", maxTyped-1)}
	}
	return line, err
}

func (t *terminal) prompt(continued bool) string {
	if continued {
		return "> "
	}
	name := "usher"
	if !t.sb.Confined() {
		name = "usher (unconfined)"
	}
	dir := dirs.Dirs{Home: t.sb.Policy().Frame().Home}.Short(t.dir)
	return name + " " + strings.Join(strings.Fields(printable.Text(dir)), " ") + "$ "
}

func (t *terminal) setEditor(editor *term.Terminal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.editor = editor
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// nextKey gives the editor a byte at a time, so it never takes more than its line.
func (t *terminal) nextKey(ctx context.Context, p []byte) (int, error) {
	for len(t.pending) == 0 {
		select {
		case in, open := <-t.inputs:
			if !open {
				return 0, io.EOF
			}
			t.pending = in.typed
		case <-t.marks: // a prompt that a late Ctrl-C made the shell repeat
		case <-t.exited:
			return 0, shellExit(t.status)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	if p[0], t.pending = t.pending[0], t.pending[1:]; p[0] == ctrlC {
		p[0] = ctrlE // leaves the cursor after the line
		return 1, errInterrupted
	}
	return 1, nil
}
