//go:build unix && !linux

package supervisor

import (
	"errors"
	"os"
	"syscall"

	"github.com/creack/pty"

	"github.com/usher/usher/internal/jail"
)

// trees has nothing to mark a process with here, so a kill reaches only the
// command's process group.
type trees struct{}

const everyTree = 0

func newTrees() *trees { return new(trees) }

func (*trees) markNext(uint64) error { return nil }

func (*trees) kill(uint64) error { return nil }

func prepareThread(restrict bool) error {
	if restrict {
		return errors.New("system calls can be filtered only on Linux")
	}
	return nil
}

func startBounded(b jail.Bounds, _ *syscall.SysProcAttr, start func() (int, error)) (int, error) {
	if len(b.Groups) > 0 || b.Processes > 0 {
		return 0, errors.New("commands can be limited only on Linux")
	}
	return start()
}

func openTerminal() (master, slave *os.File, err error) { return pty.Open() }

func unpace(int) {}
