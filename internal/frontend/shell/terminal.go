package shell

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/usher/usher/internal/frontend/panel"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

// maxTypeAhead is how much of what is typed during a command is remembered.
const maxTypeAhead = 16 << 10

// A terminal is the console for a person. The shell has a terminal of its
// own, which is joined to the user's only while a command runs.
type terminal struct {
	*session
	out           *os.File
	master, slave *os.File
	panel         *panel.Panel // nil if it is turned off

	inputs  chan input
	pending []byte // typed, and not yet given to the editor
	history term.History
	dir     string

	mu      sync.Mutex
	running bool           // between a command's marks
	editor  *term.Terminal // set while a line is being typed
}

func interact(ctx context.Context, sb *sandbox.Sandbox, in, out *os.File) error {
	master, slave, err := sb.OpenTerminal()
	if err != nil {
		return err
	}
	defer master.Close()
	defer slave.Close()
	t := &terminal{out: out, master: master, slave: slave, inputs: make(chan input), dir: sb.Workspace()}
	defer t.followSize()()
	before, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return err
	}
	defer term.Restore(int(in.Fd()), before) //nolint:errcheck // fails only if the terminal has gone
	if t.session, err = startSession(ctx, sb, sandbox.Command{Stdout: slave, Stderr: slave, Terminal: true}); err != nil {
		return err
	}
	if panel.Wanted(sb) {
		t.panel = panel.New(sb, out, master)
		defer t.panel.Close()
		t.panel.Mute(true)
	}
	t.relay(master, t.show, t.marked)
	go readKeyboard(in, t.inputs)
	if sb.Confined() {
		t.say("Confined to " + sb.Workspace() + ". /help lists usher's commands.")
	}
	_, err = loop(ctx, sb, t)
	t.stop()
	slave.Close()
	t.readers.Wait()
	return err
}

func (t *terminal) size() (width, height int) {
	width, height, err := term.GetSize(int(t.out.Fd()))
	if err != nil || width == 0 {
		return 80, 24
	}
	return width, height
}

// followSize keeps the shell's terminal and the editor as large as the user's.
func (t *terminal) followSize() (stop func()) {
	slave := int(t.slave.Fd())
	resize := func() {
		width, height := t.size()
		// Both fail only if a terminal has gone.
		_ = unix.IoctlSetWinsize(slave, unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(width), Row: uint16(height)})
		if editor, _ := t.state(); editor != nil {
			_ = editor.SetSize(width, height)
		}
	}
	resize()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	go func() {
		for range resized {
			resize()
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
	}
}

func (t *terminal) state() (editor *term.Terminal, running bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.editor, t.running
}

func (t *terminal) marked(m mark) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = !m.ended
}

// show displays the shell's output. At the prompt, which is usher's, a
// background job can print text but cannot drive the terminal.
func (t *terminal) show(text []byte) {
	switch editor, running := t.state(); {
	case !t.started.Load():
	case editor != nil:
		fmt.Fprint(editor, printable.Text(string(text)))
	case running && t.panel != nil:
		_, _ = t.panel.Write(text)
	case running:
		_, _ = t.out.Write(text) // reading notices a terminal that has gone
	default:
		t.print(string(text))
	}
}

func (t *terminal) print(text string) {
	fmt.Fprint(t.out, strings.ReplaceAll(printable.Text(text), "\n", "\r\n"))
}
func (t *terminal) say(text string)  { t.print(text + "\n") }
func (t *terminal) warn(text string) { t.say(text) }

func (t *terminal) run(_ context.Context, command string) (int, error) {
	t.panel.Mute(false)
	defer t.panel.Mute(true)
	t.send(command)
	// Keys wait until the command begins: Ctrl-C would make the shell drop a
	// part of the line that it is reading.
	var inputs <-chan input
	var typed []byte
	for {
		select {
		case m := <-t.marks:
			if !m.ended {
				inputs = t.inputs
			} else if inputs != nil {
				t.dir, t.pending = m.dir, slices.Concat(t.pending, typeAhead(typed, t.takeUnread()))
				// This wraps only if the output did not end its last line.
				width, _ := t.size()
				fmt.Fprint(t.out, strings.Repeat(" ", width), "\r\x1b[K")
				return m.status, nil
			}
		case in, open := <-inputs:
			if !open {
				return 0, shellExit(128 + unix.SIGHUP)
			}
			if t.panel != nil {
				if passed := t.panel.Input(in.raw, t.nextInput); !bytes.Equal(passed, in.raw) {
					in = input{raw: passed}
				}
			}
			if slices.Contains(in.typed, ctrlC) {
				t.pending = nil // the rest of a paste
			}
			if len(typed) < maxTypeAhead {
				typed = append(typed, in.typed...)
			}
			// Keys are dropped, as by any terminal, when nothing reads them.
			_ = t.master.SetWriteDeadline(time.Now().Add(5 * time.Second))
			_, _ = t.master.Write(in.raw)
		case <-t.exited:
			return 0, shellExit(t.status)
		}
	}
}

// nextInput reads for the panel.
func (t *terminal) nextInput(wait time.Duration) ([]byte, error) {
	select {
	case in, open := <-t.inputs:
		if open {
			return in.raw, nil
		}
	case <-time.After(wait):
		return nil, nil
	case <-t.exited:
	}
	return nil, io.EOF
}

// takeUnread empties the input of the shell's terminal, so that the next
// command does not get what was meant for the prompt.
func (t *terminal) takeUnread() []byte {
	fd := int(t.slave.Fd())
	before, err := term.MakeRaw(fd) // which also releases an unfinished line
	if err != nil {
		return nil
	}
	defer term.Restore(fd, before) //nolint:errcheck // fails only if the terminal has gone
	var unread []byte
	for buf := make([]byte, 4096); len(unread) < 16*maxTypeAhead; {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, 0); err != nil || ready[0].Revents != unix.POLLIN {
			break
		}
		n, err := unix.Read(fd, buf)
		if err != nil || n == 0 {
			break
		}
		unread = append(unread, buf[:n]...)
	}
	return unread
}
