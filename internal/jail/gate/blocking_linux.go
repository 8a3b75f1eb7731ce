package gate

import (
	"errors"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A caller that waits for the gate takes no signal but a fatal one. So while a
// call blocks, as on a FIFO, the gate looks for signals in its place.

const (
	// wakeSignal interrupts a worker. Go's handler does nothing with it.
	wakeSignal = unix.Signal(63)
	// restart is ERESTARTSYS: the kernel runs the caller's handler, and then
	// repeats the call or fails it, as that handler asks.
	restart     = unix.Errno(512)
	signalsPace = 10 * time.Millisecond
)

var interruptible sync.Once

// stopRestarting makes wakeSignal end a call, which Go's handlers do not.
func stopRestarting() {
	const saRestart, setSize = 0x10000000, 8
	var action struct{ handler, flags, restorer, mask uint64 }
	if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(wakeSignal), 0, uintptr(unsafe.Pointer(&action)), setSize, 0, 0); errno == 0 {
		action.flags &^= saRestart
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(wakeSignal), uintptr(unsafe.Pointer(&action)), 0, setSize, 0, 0)
	}
}

// Blocking makes a system call that may wait without end. It ends early if the
// caller is signalled or dies.
func (c *Call) Blocking(call func() error) error {
	defer c.pool.blocked.Add(-1)
	if c.pool.blocked.Add(1) > maxBlocked {
		return unix.ENFILE
	}
	c.relieve()
	interruptible.Do(stopRestarting)
	var set unix.Sigset_t
	set.Val[0] = 1 << (wakeSignal - 1)
	_ = unix.PthreadSigmask(unix.SIG_UNBLOCK, &set, nil) // it fails only for bad arguments
	defer func() { _ = unix.PthreadSigmask(unix.SIG_BLOCK, &set, nil) }()

	done, cause := make(chan struct{}), make(chan error, 1)
	var watcher sync.WaitGroup
	watcher.Go(func() { c.watchCaller(done, cause) })
	defer watcher.Wait()
	defer close(done)
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		} else if len(cause) > 0 {
			return <-cause
		}
	}
}

func (c *Call) watchCaller(done <-chan struct{}, cause chan<- error) {
	ticker := time.NewTicker(signalsPace)
	defer ticker.Stop()
	buffer := make([]byte, 4<<10)
	var err error
	for sharedBefore := false; ; {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		if err == nil {
			status := readInto(buffer, c.proc, c.entry("status"))
			own, _ := field(status, "SigPnd", 16)
			shared, _ := field(status, "ShdPnd", 16)
			blocked, _ := field(status, "SigBlk", 16)
			threads, _ := field(status, "Threads", 10)
			own, shared = own&^blocked, shared&^blocked
			switch {
			case own != 0 || shared != 0 && threads == 1:
				err = restart
			case shared != 0 && sharedBefore || !c.Valid(): // no other thread has taken it
				err = unix.EINTR
			default:
				sharedBefore = shared != 0
				continue
			}
			cause <- err
		}
		_ = unix.Tgkill(os.Getpid(), c.tid, wakeSignal) // again and again, as one may come before the call
	}
}
