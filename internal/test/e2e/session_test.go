//go:build linux

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/usher/usher/internal/test/kit"
)

// A session is a sandbox that stays up, and runs each script that it is given.
type session struct {
	world
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func (w world) open(flags ...string) session {
	w.T.Helper()
	cmd := w.confined(`while read -r line; do if sh -c "$line" >&2 </dev/null; then echo yes; else echo no; fi; done`, flags...)
	in, err := cmd.StdinPipe()
	must(w.T, err)
	out, err := cmd.StdoutPipe()
	must(w.T, err)
	cmd.Stderr = new(strings.Builder)
	must(w.T, cmd.Start())
	s := session{w, cmd, in, bufio.NewReader(out)}
	w.T.Cleanup(func() { s.end() })
	s.can("true")
	return s
}

func (s session) can(script string) bool {
	s.T.Helper()
	fmt.Fprintln(s.in, script)
	answer, err := s.out.ReadString('\n')
	if err != nil {
		s.T.Fatalf("the sandbox ended: %s", s.end())
	}
	return answer == "yes\n"
}

func (s session) eventuallyCannot(script string) {
	s.T.Helper()
	kit.Eventually(s.T, "a refusal of "+script, func() bool { return !s.can(script) })
}

// end returns what was written to standard error.
func (s session) end() string {
	s.in.Close()
	_ = s.cmd.Wait()
	return fmt.Sprint(s.cmd.Stderr)
}
