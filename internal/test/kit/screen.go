package kit

import (
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/usher/usher/internal/policy"
)

// A Screen is a real terminal: a window of a tmux server of the test's own.
type Screen struct {
	w      *World
	socket string
}

// Screen runs usher with these arguments in a terminal of 100 by 30. When it
// ends, the terminal shows "exit" and its status.
func (w *World) Screen(args ...string) *Screen {
	w.T.Helper()
	return w.Terminal(append([]string{Binary(w.T)}, args...)...)
}

// Terminal is Screen for any program.
func (w *World) Terminal(argv ...string) *Screen {
	w.T.Helper()
	if _, err := exec.LookPath("tmux"); err != nil {
		Unavailable(w.T, "tmux is not installed; run scripts/install-tools")
	}
	s := &Screen{w, filepath.Join(TempDir(w.T, w.User), "tmux")}
	var line string
	for _, arg := range argv {
		line += " " + policy.ShellWord(arg)
	}
	s.Tmux("-f", "/dev/null", "new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", line+`; echo "exit $?"; exec cat`)
	w.T.Cleanup(func() {
		// The world's own commands end with the test, which is over by now.
		last, _ := exec.Command("tmux", "-u", "-S", s.socket, "capture-pane", "-p", ";", "kill-server").CombinedOutput()
		if w.T.Failed() {
			w.T.Logf("the screen:\n%s", last)
		}
	})
	return s
}

// Tmux runs one of tmux's commands.
func (s *Screen) Tmux(args ...string) string {
	s.w.T.Helper()
	result := s.w.Finish(s.w.Program("tmux", append([]string{"-u", "-S", s.socket}, args...)...))
	if result.Code != 0 {
		s.w.T.Fatalf("tmux %q: %s", args, result.Stderr)
	}
	return result.Stdout
}

// Text returns what is on the screen, with wrapped lines joined.
func (s *Screen) Text() string { return s.Tmux("capture-pane", "-p", "-J") }

// State returns the screen with its colours, the cursor and the terminal's modes.
func (s *Screen) State() string {
	const modes = "#{cursor_x},#{cursor_y} #{cursor_flag} #{alternate_on} #{mouse_any_flag} #{keypad_cursor_flag} #{wrap_flag} #{scroll_region_upper}-#{scroll_region_lower}"
	return s.Tmux("capture-pane", "-p", "-e") + s.Tmux("display", "-p", modes)
}

// Await waits until the screen shows each text.
func (s *Screen) Await(texts ...string) {
	s.w.T.Helper()
	for _, text := range texts {
		Eventually(s.w.T, text+" on the screen", func() bool {
			time.Sleep(20 * time.Millisecond) // each look starts a process
			return strings.Contains(s.Text(), text)
		})
	}
}

// Press sends keys by tmux's names, such as C-] or Enter; any other word is typed.
func (s *Screen) Press(keys ...string) { s.Tmux(append([]string{"send-keys"}, keys...)...) }
