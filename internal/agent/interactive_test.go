//go:build linux

package agent_test

import (
	"bytes"
	"io"
	"os/exec"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/model"
)

// A screen keeps what a program drew, and answers its questions as a terminal does.
type screen struct {
	keyboard io.Writer
	mu       sync.Mutex
	drawn    []byte
}

func (s *screen) Write(p []byte) (int, error) {
	for question, answer := range map[string]string{"\x1b[6n": "\x1b[1;1R", "\x1b[c": "\x1b[?62c"} {
		if bytes.Contains(p, []byte(question)) {
			_, _ = io.WriteString(s.keyboard, answer)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drawn = append(s.drawn, p...)
	return len(p), nil
}

func (s *screen) text() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Clone(s.drawn)
}

// converse runs a command on a terminal until it shows the answer, and returns
// all that it drew.
func (s *scene) converse(cmd *exec.Cmd, answer string) string {
	s.t.Helper()
	cmd.Env = append(cmd.Env, "TERM=xterm-256color")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
	if err != nil {
		s.t.Fatal(err)
	}
	shown := &screen{keyboard: terminal}
	go func() { _, _ = io.Copy(shown, terminal) }()
	defer func() {
		if s.t.Failed() {
			s.t.Logf("the screen: %q", shown.text())
		}
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		terminal.Close()
	}()
	kit.Eventually(s.t, "the answer on the screen", func() bool { return bytes.Contains(shown.text(), []byte(answer)) })
	return string(shown.text())
}

// A first-run question about trust, a key or a theme would hold the prompt back.
func TestAnInteractiveStartAsksNothing(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		s.model.Add(model.Shell("touch made"), model.Text("FINISHED"))
		s.converse(s.Command("run", "--", s.agent, "go on"), "FINISHED")
		if !s.Exists("made") {
			t.Errorf("the command did not run: %q", s.model.Last().Results)
		}
	})
}
