package shell

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/usher/usher/internal/frontend/job"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/panics"
)

// A session is the lasting shell. It reads commands from a pipe, and puts
// marks into its output where each begins and ends, so that a prompt never
// overtakes the output before it.
type session struct {
	sb      *sandbox.Sandbox
	command sandbox.Command
	tag     string // starts each mark
	setup   string // the shell's first lines
	wrap    string // the format of a command

	marks   chan mark
	readers sync.WaitGroup
	stopped chan struct{}
	started atomic.Bool // the shell's greeting is over

	process  *sandbox.Process
	commands *os.File
	exited   chan struct{}
	status   int // set before exited is closed
}

// startSession starts the shell on the command's output streams.
func startSession(ctx context.Context, sb *sandbox.Sandbox, cmd sandbox.Command) (*session, error) {
	s := &session{sb: sb, command: cmd, tag: rand.Text()[:12], marks: make(chan mark), stopped: make(chan struct{})}
	s.command.Argv, s.setup, s.wrap = dialect(job.Shell(sb), s.tag, cmd.Terminal, cmd.Stdout != cmd.Stderr)
	return s, s.start(ctx)
}

func (s *session) start(ctx context.Context) error {
	stdin, commands, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	s.command.Stdin = stdin
	process, err := s.sb.Start(ctx, s.command)
	if err != nil {
		commands.Close()
		return err
	}
	exited := make(chan struct{})
	s.process, s.commands, s.exited = process, commands, exited
	go func() {
		defer close(exited)
		exit, _ := process.Wait() // a failure to wait shows in the status
		s.status = exit.Code
		_ = process.Kill() // its background jobs would hold the output open
	}()
	_, _ = io.WriteString(commands, s.setup) // if it has ended, exited says so
	return nil
}

// renew replaces the shell, for a backend on which only new commands get a
// change of directories. Its variables, functions and directory carry over.
func (s *session) renew(ctx context.Context, c console) error {
	file := policy.TempDir + "/.usher-" + s.tag
	const save = `if [ "${BASH-}" ]; then declare -p; declare -f; alias -p; else set; export -p; fi; echo umask "$(umask)"`
	if _, err := c.run(ctx, "{ "+save+"; } >"+file); err != nil {
		return err
	}
	s.end()
	s.started.Store(false)
	if err := s.start(ctx); err != nil {
		return err
	}
	_, err := c.run(ctx, "command . "+file+" 2>/dev/null; rm -f "+file+`; cd "$PWD"`)
	return err
}

// dialect returns how to start the shell, the first lines to give it, and the
// format that wraps each command.
func dialect(shell, tag string, terminal, twoStreams bool) (argv []string, setup, wrap string) {
	isBash := filepath.Base(shell) == "bash"
	// The marks go to descriptors of their own, which survive a redirection.
	argv, out, errs, eval := []string{shell}, "8", "9", "command eval"
	if isBash {
		argv, out, errs, eval = append(argv, "--norc", "--noediting"), "61", "62", "eval"
	}
	end := `printf '\036@TAG@%s:%s\037' "$1" "$PWD" >&@OUT@`
	if twoStreams {
		end += "; " + strings.Replace(end, "@OUT@", "@ERR@", 1)
	}
	// Both functions keep $? for the next command.
	setup = `exec @OUT@>&1 @ERR@>&2
__usher_begin() { set -- $?; printf '\036@TAG@\037' >&@OUT@; return "$1"; }
__usher_end() { set -- $?; ` + end + `; return "$1"; }
`
	input, finish := "/dev/null", "{ __usher_end && :; } 2>/dev/null\n"
	if terminal {
		// The prompt marks the end, as it also follows an interrupted command.
		argv, input, finish = append(argv, "-i"), "&@OUT@", ""
		if isBash {
			setup += "set +H +o history; unset HISTFILE; PS2=; readonly PROMPT_COMMAND='{ __usher_end && :; PS1=; } 2>/dev/null'\n"
		} else {
			setup += "PS2=; PS1='\x1e@TAG@$?:$PWD\x1f'\n"
		}
	}
	wrap = "{ __usher_begin && :; } 2>/dev/null; " + eval + " %s <" + input + " @OUT@>&- @ERR@>&-\n" + finish
	fill := strings.NewReplacer("@TAG@", tag, "@OUT@", out, "@ERR@", errs)
	return argv, fill.Replace(setup), fill.Replace(wrap)
}

// relay passes one of the shell's streams to show, and its marks to s.marks.
func (s *session) relay(from io.Reader, show func([]byte), marked func(mark)) {
	s.readers.Go(func() {
		split := &splitter{prefix: []byte("\x1e" + s.tag), text: show, mark: func(m mark) {
			if !m.ended {
				s.started.Store(true)
			}
			marked(m)
			select {
			case s.marks <- m:
			case <-s.stopped:
			}
		}}
		for s.copyOutput(split, from) != nil {
			split.held = nil
		}
		show(split.held)
	})
}

// copyOutput returns an error only for a panic, which costs one piece of output.
func (s *session) copyOutput(to io.Writer, from io.Reader) (err error) {
	defer panics.Recover(func(bug *panics.Error) {
		s.sb.ReportPanic(bug)
		err = bug
	})
	_, _ = io.Copy(to, from) // a terminal ends with an error
	return nil
}

// send does not wait, as the shell may first have a mark to deliver.
func (s *session) send(command string) {
	go fmt.Fprintf(s.commands, s.wrap, policy.ShellWord(command))
}

// stop ends the session. Its readers end when the streams are closed.
func (s *session) stop() {
	close(s.stopped)
	s.end()
}

// end ends the shell and its jobs.
func (s *session) end() {
	_ = s.process.Kill() // it may have ended
	<-s.exited
	s.commands.Close()
}
