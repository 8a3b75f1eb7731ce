// Package drive uses each of usher's front ends as its client would: it starts the
// real program and speaks the front end's protocol. usher verify and the
// confinement table share this one list of front ends.
package drive

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// A FrontEnd is one way into a sandbox.
type FrontEnd struct {
	Name string
	Open func(Launch) (*Session, error)
}

// FrontEnds returns every front end. A test fails if one is missing.
func FrontEnds() []FrontEnd {
	return []FrontEnd{
		{"run", openRun}, {"exec", openExec}, {"shell", openShell}, {"serve", openServe}, {"mcp", openMCP},
		{"lsp", openLSP}, {"acp", openACP}, {"plugin", openPlugin}, {"go", openAPI}, {Seat, openSeat},
	}
}

// A Launch says how to start a front end.
type Launch struct {
	// Usher returns a command that runs usher with these arguments.
	Usher     func(args ...string) *exec.Cmd
	Workspace string
	Flags     []string // policy flags, apart from the workspace
	Scratch   string   // an empty directory, which usher must be able to read
}

func (l Launch) args(frontEnd string, more ...string) []string {
	return slices.Concat([]string{frontEnd, "-C", l.Workspace}, l.Flags, more)
}

// change runs add-dir or remove-dir. It reaches all the workspace's sandboxes,
// so the caller must keep this one apart.
func (l Launch) change(verb, dir string) error {
	if out, err := l.Usher(verb, "-C", l.Workspace, "--no-save", "--", dir).CombinedOutput(); err != nil {
		return fmt.Errorf("usher %s: %w: %s", verb, err, bytes.TrimSpace(out))
	}
	return nil
}

// A Session is a running front end with its sandbox. What a front end lacks is nil.
type Session struct {
	// Run runs a script with sh, and returns both of its streams.
	Run func(script string) (string, error)
	// Change makes an unsaved add-dir or remove-dir, in the front end's own way if
	// it has one.
	Change func(verb, dir string) error
	// Lasting says that one process starts every script, so that only a backend
	// with live grants can bring it a change.
	Lasting bool
	// ReadFile and WriteFile use the front end's file tools.
	ReadFile  func(path string) (string, error)
	WriteFile func(path, content string) error
	// Close ends the front end.
	Close func()
}

// A process is a front end that runs until its input ends.
type process struct {
	in     io.WriteCloser
	out    *os.File
	cmd    *exec.Cmd
	stderr bytes.Buffer // to be read only after exited
	exited chan struct{}
}

func start(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, exited: make(chan struct{})}
	out, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	p.out, cmd.Stdout, cmd.Stderr = out, stdout, &p.stderr
	if p.in, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		out.Close()
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // an early end shows as a failed request
	}()
	return p, nil
}

func (p *process) close() {
	p.in.Close()
	select {
	case <-p.exited:
	case <-time.After(15 * time.Second):
		_ = p.cmd.Process.Kill() // it may just have ended
		<-p.exited
	}
	p.out.Close()
}

// broken ends a front end that stopped answering, and returns its last words.
func (p *process) broken(cause error) error {
	p.close()
	said := strings.TrimPrefix(strings.TrimSpace(p.stderr.String()), "usher: ")
	return fmt.Errorf("the front end ended: %.2000s", cmp.Or(said, cause.Error()))
}
