package testkit

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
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
}

func (tr *Transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.text = append(tr.text, p...)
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
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if before, _, found := strings.Cut(tr.String()[tr.read:], text); found {
			tr.read += len(before) + len(text)
			return before
		}
	}
	t.Fatalf("timed out waiting for %q in:\n%s", text, tr)
	return ""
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
	var found []int
	lists, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, list := range lists {
		if fields := statFields(list); len(fields) > 1 && fields[1] == strconv.Itoa(pid) {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(list)))
			found = append(append(found, child), Descendants(child)...)
		}
	}
	return found
}

// Alive reports whether a process still runs, on Linux.
func Alive(pid int) bool {
	fields := statFields("/proc/" + strconv.Itoa(pid) + "/stat")
	return len(fields) > 0 && fields[0] != "Z"
}

// statFields returns what follows the name: state, parent and so on.
func statFields(path string) []string {
	stat, _ := os.ReadFile(path)
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}
