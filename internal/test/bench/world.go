package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/usher/usher/internal/test/kit"
)

// A world is a new home and workspace for one measurement.
type world struct {
	flags []string // of every launch
	options
	ctx                   context.Context
	root, home, workspace string
	env                   []string
}

func withWorld(o options, parent string, use func(*world) error) error {
	root, err := os.MkdirTemp(parent, "")
	if err != nil {
		return err
	}
	defer kit.RemoveAll(root)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	w := &world{options: o, ctx: ctx, root: root, home: filepath.Join(root, "home"), workspace: filepath.Join(root, "work")}
	w.env = []string{"HOME=" + w.home, "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8"}
	if err := errors.Join(os.Mkdir(w.home, 0o700), os.Mkdir(w.workspace, 0o700)); err != nil {
		return err
	}
	return use(w)
}

// rounds returns how often to repeat a measurement.
func (w *world) rounds(usual int) int {
	if w.quick {
		return 1
	}
	return usual
}

// addToPath lets the world's commands find the programs in a directory.
func (w *world) addToPath(dir string) {
	w.env[1] = "PATH=" + dir + ":" + strings.TrimPrefix(w.env[1], "PATH=")
}

func writeFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o600)
}

// A prefix is a command line that runs what is appended to it.
type prefix []string

func (p prefix) with(argv ...string) []string { return slices.Concat(p, prefix(argv)) }

func (w *world) usherRun(flags ...string) prefix {
	return append(slices.Concat(prefix{w.usher, "run"}, w.flags, flags), "--")
}

func (w *world) command(argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.workspace, w.env, 10*time.Second
	return cmd
}

// output runs a command to its end.
func (w *world) output(argv ...string) (string, error) { return finish(w.command(argv...)) }

func finish(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), blame(cmd, err, stderr.String())
}

func blame(cmd *exec.Cmd, err error, stderr string) error {
	if err == nil {
		return nil
	}
	const most = 2000
	return fmt.Errorf("%.200s: %w\n%s", strings.Join(cmd.Args, " "), err, stderr[max(0, len(stderr)-most):])
}

// A process is a command that runs on while it is measured.
type process struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr kit.Transcript
}

func (w *world) start(argv ...string) (p *process, err error) {
	p = &process{cmd: w.command(argv...)}
	p.cmd.Stderr = &p.stderr
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.stdout = bufio.NewReader(stdout)
	return p, p.cmd.Start()
}

// ask sends a line and returns the next line of output.
func (p *process) ask(line string) (string, error) {
	_, _ = io.WriteString(p.stdin, line+"\n") // the read reports a process that has gone
	reply, err := p.stdout.ReadString('\n')
	if err != nil {
		return "", errors.Join(err, p.end())
	}
	return reply, nil
}

// end closes the process's input and waits for it.
func (p *process) end() error {
	p.stdin.Close()
	err := p.cmd.Wait()
	return blame(p.cmd, err, p.stderr.String())
}

// stop ends a process that does not read its input.
func (p *process) stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	_ = p.end()
}

// hold starts a sandbox that idles until it is ended, and returns once it runs.
func (w *world) hold(sandbox prefix) (*process, error) {
	p, err := w.start(sandbox.with("cat")...)
	if err == nil {
		_, err = p.ask("")
	}
	return p, err
}

// inSandbox calls use with a prefix for commands in a running sandbox, and
// returns usher's memory after that.
func (w *world) inSandbox(flags []string, use func(inside prefix) error) (memory, error) {
	p, err := w.hold(w.usherRun(prefix{"--name", "bench"}.with(flags...)...))
	if err != nil {
		return 0, err
	}
	defer p.stop()
	if err := use(prefix{w.usher, "exec", "bench", "--"}); err != nil {
		return 0, err
	}
	return w.usherMemory()
}
