package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/usher/usher/internal/agent/conversation"
	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/tail"
)

const (
	maxEvent  = 16 << 20
	maxAnswer = 1 << 20
	maxStderr = 4 << 10
)

// preamble comes before every prompt. Claude Code and pi run a prompt that
// starts with a slash as a command of their own.
const preamble = "A message follows.\n\n"

// publicMark starts the id of a session that has known only the tool floor.
const publicMark = "public-"

// A Launch is the command for one turn, and the reader of its output.
type Launch struct {
	Argv  []string // nil for the stub, which is the Stub helper
	Env   []string
	Stdin string

	name    string
	resumed bool
	public  bool
	events  lineWriter
	stderr  tail.Buffer
	outcome outcome
}

// An outcome is what an agent's events have said so far.
type outcome struct {
	Answer
	done    bool
	failure string
	status  int // the model API's, with failure
}

// newLaunch returns a Launch whose output is a JSON value of type E on each
// line. Other lines are passed over, as wrappers and version managers add some.
func newLaunch[E any](argv []string, stdin string, read func(*outcome, E)) *Launch {
	l := &Launch{Argv: argv, Stdin: stdin, stderr: tail.Buffer{Limit: maxStderr}}
	l.events.line = func(line []byte) {
		var event E
		if json.Unmarshal(line, &event) == nil {
			read(&l.outcome, event)
		}
	}
	return l
}

// Stdout takes the command's output, in bounded memory.
func (l *Launch) Stdout() io.Writer { return &l.events }

// Stderr takes the command's diagnostics, and keeps their end.
func (l *Launch) Stderr() io.Writer { return &l.stderr }

// Answer returns the result, once the command has ended with this exit code.
// The code alone says little: pi exits 0 after a failure.
func (l *Launch) Answer(code int) (Answer, error) {
	l.events.flush()
	o := l.outcome
	switch {
	case o.failure != "" || code != 0 || !o.done:
		stderr, _ := l.stderr.Text(false)
		cause := cmp.Or(o.failure, strings.TrimSpace(stderr), fmt.Sprintf("it exited with status %d and no answer", code))
		kind := classify(o.status, cause)
		if kind == SessionGone && !l.resumed {
			kind = Failed
		}
		return Answer{}, &TurnError{kind, l.name + ": " + printable.Line(cause)}
	case len(o.Text) > maxAnswer:
		return Answer{}, &TurnError{Failed, fmt.Sprintf("%s: the answer has %d bytes and the limit is 1 MiB", l.name, len(o.Text))}
	case !conversation.IsID(o.Session):
		o.Session = "" // it will be stored outside, and come back as an argument
	case l.public:
		o.Session = publicMark + o.Session
	}
	return o.Answer, nil
}

// A lineWriter hands on each line, and drops those longer than maxEvent.
type lineWriter struct {
	line    func([]byte)
	pending []byte
	tooLong bool
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		w.tooLong = w.tooLong || len(w.pending)+len(part) > maxEvent
		if !w.tooLong {
			w.pending = append(w.pending, part...)
		}
		if part[len(part)-1] == '\n' {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	if !w.tooLong && len(w.pending) > 0 {
		w.line(w.pending)
	}
	w.pending, w.tooLong = w.pending[:0], false
}

// option returns a flag and its value, or nothing for an empty value.
func option(flag, value string) []string {
	if value == "" {
		return nil
	}
	return []string{flag, value}
}
