package run_test

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/test/kit"
)

// A screen is a user's interactive bash, in which $U is usher.
type screen struct {
	kit.Transcript
	t      *testing.T
	master *os.File
}

func newScreen(t *testing.T) (*screen, *kit.World) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Ordinary())
	w.Vars = []string{"U=" + kit.Binary(t), "PS1=outer> ", "TERM=dumb"}
	cmd := w.Program("bash", "--norc", "--noediting", "-i")
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		t.Fatal(err)
	}
	s := &screen{t: t, master: master}
	go io.Copy(&s.Transcript, master) //nolint:errcheck // it ends with the shell
	t.Cleanup(func() {
		_ = cmd.Wait()
		master.Close()
	})
	s.Await(t, "outer> ")
	return s, w
}

// do types keys, and waits for each text in turn.
func (s *screen) do(keys string, texts ...string) {
	s.t.Helper()
	_, _ = s.master.WriteString(keys)
	for _, text := range texts {
		s.Await(s.t, text)
	}
}

func (s *screen) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(s.master.Fd()), unix.TCGETS)
	if err != nil {
		s.t.Fatal(err)
	}
	return *modes
}

// The sums keep the echo of a command from passing for its output.
const announceAndWait = `sh -c 'echo up$((1+1)); read line; echo got $line'`

func TestAShellInsideHasJobControl(t *testing.T) {
	s, _ := newScreen(t)
	s.do("$U run --env PS1=in''ner: -- bash --norc -i\n", "inner:")
	s.do("tty; echo tty$((1+1)) > /dev/tty\n", "/dev/pts/0", "tty2", "inner:")
	s.do(announceAndWait+"\n", "up2")
	s.do("\x1a", "Stopped", "inner:")
	s.do("fg\n", "read line")
	s.do("again\n", "got again", "inner:")
	s.do(announceAndWait+"\n", "up2")
	s.do("\x03", "inner:")
	s.do("exit 3\n", "outer> ")
	s.do("echo status $?\n", "status 3")
	if strings.Contains(s.String(), "no job control") {
		t.Error(s.String())
	}
}

func TestCtrlZSuspendsUsherWithItsCommand(t *testing.T) {
	s, _ := newScreen(t)
	for _, wrapper := range []string{"", `sh -c '"$@"; exit' - `} {
		s.do(wrapper+"$U run -- "+announceAndWait+"\n", "up2")
		s.do("\x1a", "Stopped", "outer> ")
		s.do("fg\n", "read line")
		s.do("back\n", "got back", "outer> ")
	}
}

func TestCtrlCEndsTheCommandAndTheTerminalIsRestored(t *testing.T) {
	s, w := newScreen(t)
	before := s.modes()
	// bash would restore the modes itself, so they are read before it can.
	// The exec is for dash, which loses a Ctrl-C that comes while it forks.
	s.do("sh -c '$U run -- sh -c \"stty -echo; echo up$((1+1)); exec sleep 600\"; echo status $?; until [ -e seen ]; do sleep 0.05; done'\n", "up2")
	if s.modes() == before {
		t.Error("the terminal was never taken")
	}
	s.do("\x03", "status 130")
	if after := s.modes(); after != before {
		t.Errorf("the modes went from %+v to %+v", before, after)
	}
	w.Write("seen", "")
}

func TestAResizeReachesTheCommand(t *testing.T) {
	s, _ := newScreen(t)
	s.do(`$U run -- sh -c 'trap "stty size; exit" WINCH; stty size; while :; do sleep 0.05; done'`+"\n", "24 80")
	if err := pty.Setsize(s.master, &pty.Winsize{Rows: 50, Cols: 132}); err != nil {
		t.Fatal(err)
	}
	s.do("", "50 132", "outer> ")
}

func TestAPipelineLeavesTheTerminalAloneUntilTheCommandAsks(t *testing.T) {
	s, _ := newScreen(t)
	before := s.modes()
	s.do(`$U run -- sh -c 'echo up$((1+1)); read a; stty -echo; echo pass$((1+1)) >&2; read b; stty echo; echo "<$a $b>"; echo more$((1+1)) >&2; cat' | cat`+"\n", "up2")
	if s.modes() != before {
		t.Error("the terminal was taken")
	}
	s.do("visible\n", "pass2")
	s.do("secret\n", "more2")
	kit.Eventually(t, "the terminal to come back", func() bool { return s.modes() == before })
	s.do("\x04", "outer> ")
	if text := s.String(); strings.Count(text, "visible") != 2 || strings.Count(text, "secret") != 1 || !strings.Contains(text, "<visible secret>") {
		t.Errorf("the screen shows:\n%s", text)
	}
}

func TestABackgroundJobRunsWithoutTheTerminal(t *testing.T) {
	s, _ := newScreen(t)
	s.do("$U run -- sh -c 'echo up$((1+1))' & wait $!; echo status $?\n", "up2", "status 0")
}

func TestAGrantMadeWhileSuspendedHoldsOnceResumed(t *testing.T) {
	s, w := newScreen(t)
	// The read is for dash, which hangs on a Ctrl-Z that comes while it forks.
	s.do(`$U run -- sh -c 'echo up$((1+1)); read line; until touch ../outside/f 2>/dev/null; do sleep 0.05; done'`+"\n", "up2")
	s.do("\x1a", "Stopped", "outer> ")
	s.do("$U ps; $U add-dir ../outside && fg; echo status $?\n", "it is suspended", "takes the change when you resume it", "read line")
	s.do("\n", "status 0")
	if !w.Exists(w.Outside, "f") {
		t.Error("the write did not land")
	}
}
