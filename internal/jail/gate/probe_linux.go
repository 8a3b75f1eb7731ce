package gate

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail/bpf"
)

var probed struct {
	once sync.Once
	err  error
}

// Available says why the gate cannot run on this machine, or returns nil.
func Available() error {
	probed.once.Do(func() { probed.err = probe() })
	return probed.err
}

func probe() error {
	// Its second version came with Linux 5.19, as did the wait that no signal
	// interrupts. Without that, a call could be made twice.
	if ABI() < 2 {
		return errors.New("it needs Linux 5.19 or later, with Landlock turned on")
	}
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); len(scope) > 0 && scope[0] >= '2' {
		return errors.New("the sysctl kernel.yama.ptrace_scope is above 1, so it cannot read a call's arguments")
	}
	if _, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); err != nil {
		return fmt.Errorf("it cannot read a call's arguments: %w", err)
	}
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err == nil && mode == 0 {
		return nil // with no filter, nobody has the one listener that a process can have
	}
	result := make(chan error)
	go tryListener(result)
	return <-result
}

// tryListener installs a filter on a thread that ends with it.
func tryListener(result chan<- error) {
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() { // the first thread never ends
		defer runtime.UnlockOSThread()
		other := make(chan error)
		go tryListener(other)
		result <- <-other
		return
	}
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // installing fails if this did
	fd, err := bpf.Install(bpf.Return(bpf.Allow), listenerFlags)
	if err != nil {
		result <- fmt.Errorf("the kernel gives it no seccomp listener, which something around usher may hold: %w", err)
		return
	}
	result <- unix.Close(fd)
}
