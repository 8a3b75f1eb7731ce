package hubtest

import (
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/sys/tail"
	"github.com/usher/usher/internal/test/kit"
)

// A Process is a long-running usher, which ends with the test.
type Process struct {
	Cmd            *exec.Cmd
	Stdout, Stderr tail.Buffer

	t    testing.TB
	done chan struct{}
}

// Start starts a command. If the test fails, the end of its stderr is logged.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, t: t, done: make(chan struct{})}
	p.Stdout.Limit, p.Stderr.Limit = 64<<20, 64<<20
	cmd.Stdout, cmd.Stderr, cmd.Cancel = &p.Stdout, &p.Stderr, nil
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Stop reports the status
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Stop(syscall.SIGTERM)
		if log := p.Stderr.String(); t.Failed() {
			t.Logf("%v:\n%s", cmd.Args[1:], log[max(0, len(log)-4000):])
		}
	})
	return p
}

// Await returns the first match of a pattern in the process's stdout.
func (p *Process) Await(pattern string) (found string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	kit.Eventually(p.t, "output like "+pattern, func() bool {
		select {
		case <-p.done:
			p.t.Fatalf("%v ended: %s", p.Cmd.Args[1:], &p.Stderr)
		default:
		}
		found = re.FindString(p.Stdout.String())
		return found != ""
	})
	return found
}

// Client waits for the process to print its hub's address.
func (p *Process) Client() Client {
	p.t.Helper()
	return Client{T: p.t, URL: p.Await(`https?://[\d.]+:\d+`)}
}

// Stop sends a signal, and returns the exit status.
func (p *Process) Stop(signal syscall.Signal) int {
	_ = p.Cmd.Process.Signal(signal) // it may have ended
	<-p.done
	return p.Cmd.ProcessState.ExitCode()
}
