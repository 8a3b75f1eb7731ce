package kit

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Transcript collects output that a test waits on.
type Transcript struct {
	mu   sync.Mutex
	text []byte
	read int
	grew chan struct{} // closed by the next write, if a test waits
}

func (tr *Transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.text = append(tr.text, p...)
	if tr.grew != nil {
		close(tr.grew)
		tr.grew = nil
	}
	return len(p), nil
}

func (tr *Transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return string(tr.text)
}

// Await waits for text that follows the last match, and returns what lay between.
func (tr *Transcript) Await(t testing.TB, text string) string {
	t.Helper()
	deadline := time.After(Patience)
	for {
		before, grew := tr.next(text)
		if grew == nil {
			return before
		}
		select {
		case <-grew:
		case <-deadline:
			t.Fatalf("timed out waiting for %q in:\n%s", text, tr)
		}
	}
}

// next reads past text and returns what lay before it. If text has not come,
// it returns a channel that the next write closes.
func (tr *Transcript) next(text string) (before string, grew <-chan struct{}) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if skipped, _, found := bytes.Cut(tr.text[tr.read:], []byte(text)); found {
		tr.read += len(skipped) + len(text)
		return string(skipped), nil
	}
	if tr.grew == nil {
		tr.grew = make(chan struct{})
	}
	return "", tr.grew
}

// A Shell is one lasting sh under usher run, for tests of a running sandbox.
type Shell struct {
	Cmd    *exec.Cmd
	Stderr Transcript

	t      testing.TB
	stdin  io.WriteCloser
	stdout Transcript
}

// Shell starts a sandbox with these flags, and returns once it runs.
func (w *World) Shell(flags ...string) *Shell {
	w.T.Helper()
	s := &Shell{t: w.T, Cmd: w.Command(append(append([]string{"run"}, flags...), "--", "sh")...)}
	s.Cmd.Stdout, s.Cmd.Stderr = &s.stdout, &s.Stderr
	var err error
	s.stdin, err = s.Cmd.StdinPipe()
	w.must(err)
	w.must(s.Cmd.Start())
	w.T.Cleanup(func() {
		if s.End(); w.T.Failed() {
			w.T.Log("the sandbox's stderr:\n", s.Stderr.String())
		}
	})
	s.Must("true")
	return s
}

// Try runs a line in the shell itself, and returns its output and success.
func (s *Shell) Try(line string) (string, bool) {
	s.t.Helper()
	_, _ = io.WriteString(s.stdin, "{ "+line+"\n} </dev/null; echo \"<status $?>\"\n") // Await reports a shell that has gone
	output := s.stdout.Await(s.t, "<status ")
	return output, s.stdout.Await(s.t, ">\n") == "0"
}

// Must fails the test unless the line succeeds, and returns its output.
func (s *Shell) Must(line string) string {
	s.t.Helper()
	output, ok := s.Try(line)
	if !ok {
		s.t.Fatalf("%s: failed, but should succeed\n%s", line, output)
	}
	return output
}

// MustNot fails the test if the line succeeds.
func (s *Shell) MustNot(line string) {
	s.t.Helper()
	if output, ok := s.Try("( " + line + " )"); ok {
		s.t.Fatalf("%s: succeeded, but should fail\n%s", line, output)
	}
}

// End closes the shell's input and waits for usher to exit.
func (s *Shell) End() {
	s.stdin.Close()
	_ = s.Cmd.Wait() // tests that care read Cmd.ProcessState
}

// Descendants returns the processes below one, on Linux.
func Descendants(pid int) []int {
	children := make(map[int][]int)
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		child, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if fields := statFields(child); len(fields) > 1 {
			parent, _ := strconv.Atoi(fields[1])
			children[parent] = append(children[parent], child)
		}
	}
	return below(pid, children)
}

// below lists each child before its own descendants.
func below(pid int, children map[int][]int) []int {
	var found []int
	for _, child := range children[pid] {
		found = append(append(found, child), below(child, children)...)
	}
	return found
}

// Alive reports whether a process still runs, on Linux.
func Alive(pid int) bool {
	fields := statFields(pid)
	return len(fields) > 0 && fields[0] != "Z"
}

// statFields returns what follows the name: state, parent and so on.
func statFields(pid int) []string {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}
