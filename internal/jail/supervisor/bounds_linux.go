package supervisor

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// startBounded starts a command under limits that the supervisor stays clear
// of, so that a command which exhausts them cannot take it down. The command
// is traced, which holds it before its first instruction while they are set.
func startBounded(b jail.Bounds, sys *syscall.SysProcAttr, start func() (int, error)) (int, error) {
	if len(b.Groups) == 0 && b.Processes == 0 {
		return start()
	}
	sys.Ptrace = true
	pid, err := start()
	if err != nil {
		return 0, err
	}
	imposed := make(chan error)
	go func() { imposed <- impose(b, pid) }() // this thread's filter forbids it
	if err = <-imposed; err == nil {
		err = release(pid)
	}
	if err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
		_, _ = unix.Wait4(pid, nil, 0, nil) // unless the reaper has it first
		return 0, fmt.Errorf("put the command under its limits: %w", err)
	}
	return pid, nil
}

func impose(b jail.Bounds, pid int) error {
	for _, group := range b.Groups {
		if _, err := group.WriteString(strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	if b.Processes == 0 {
		return nil
	}
	// The kernel counts our own threads against this limit too.
	threads, _ := os.ReadDir("/proc/self/task")
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_NPROC, nil, &limit); err != nil {
		return err
	}
	most := min(limit.Max, b.Processes+uint64(len(threads)))
	return unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: most, Max: most}, nil)
}

// release lets a traced child go. It polls, since the notice that the child
// has stopped may go to the reaper.
func release(pid int) error {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(50 * time.Microsecond) {
		err := unix.PtraceDetach(pid)
		if !errors.Is(err, unix.ESRCH) || unix.Kill(pid, 0) != nil || time.Now().After(deadline) {
			return err
		}
	}
}
