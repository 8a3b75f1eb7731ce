// Package endtoend tests seats and the daemon through the real binary.
package endtoend

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/test/kit/seats"
)

const (
	shellRow = `{"runtime":{"adapter":"claude"},"environment":{"sandbox":{"mode":"workspace"}}}`
	stubRow  = `{"runtime":{"adapter":"stub"}}`
)

type process struct{ *exec.Cmd }

// start runs usher in the background until the test ends.
func start(m *seats.Machine, args ...string) process { return launch(m, m.Command(args...)) }

func launch(m *seats.Machine, cmd *exec.Cmd) process {
	m.T.Helper()
	if cmd.Stderr == nil {
		cmd.Stdout, cmd.Stderr = m.Log, m.Log
	}
	if err := cmd.Start(); err != nil {
		m.T.Fatal(err)
	}
	p := process{cmd}
	m.T.Cleanup(func() { p.end(syscall.SIGKILL) })
	return p
}

func startDaemon(m *seats.Machine) process { return start(m, "daemon", "run", "--interval", "100ms") }

// end sends a signal, and returns the exit status.
func (p process) end(signal syscall.Signal) int {
	if p.ProcessState == nil {
		_ = p.Process.Signal(signal)
		_ = p.Wait()
	}
	return p.ProcessState.ExitCode()
}

// processes returns the arguments and variables of each live process that has
// the machine's directory in its mounts or variables.
func processes(m *seats.Machine) []string {
	var found []string
	home := []byte(m.Home)
	entries, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range entries {
		read := func(name string) []byte {
			data, _ := os.ReadFile(filepath.Join(dir, name))
			return data
		}
		about := append(read("cmdline"), read("environ")...)
		if bytes.Contains(about, home) || hasOtherMounts(dir) && bytes.Contains(read("mountinfo"), home) {
			found = append(found, strings.ReplaceAll(string(about), "\x00", " "))
		}
	}
	return found
}

// hasOtherMounts saves reading the mount tables of most processes.
func hasOtherMounts(procDir string) bool {
	own, _ := os.Readlink("/proc/self/ns/mnt")
	theirs, _ := os.Readlink(procDir + "/ns/mnt")
	return theirs != own
}

func wantText(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}
