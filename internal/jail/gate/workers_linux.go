package gate

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel wakes every thread that waits for a call, so only one does, and
// it handles the call itself. If that takes long, another takes its place.
type pool struct {
	receiving atomic.Int32 // threads that wait for a call, or are about to
	threads   atomic.Int32
	blocked   atomic.Int32 // in a call that may never end
	taken     atomic.Uint64
	watching  atomic.Bool
	busy      chan struct{} // starts the watch
	spare     chan struct{} // wakes a thread that has nothing to do
}

const (
	maxThreads = 256
	maxBlocked = maxThreads - 32
	// slowCall is how long a call may keep others waiting.
	slowCall = 2 * time.Millisecond
)

// A worker is a thread with no more rights than the commands have.
type worker struct {
	*Gate
	tid       int
	proc, fds int  // /proc, and our own descriptors in it
	ownFS     bool // it has a umask and a directory of its own
	umask     int
	processes map[int]*process
	buffer    [unix.PathMax]byte
}

// Serve starts to take calls.
func (g *Gate) Serve() {
	g.pool.busy, g.pool.spare = make(chan struct{}, 1), make(chan struct{})
	g.relieve()
	go g.watch()
}

// relieve sees to it that some thread waits for the next call.
func (g *Gate) relieve() {
	p := &g.pool
	if !p.receiving.CompareAndSwap(0, 1) {
		return
	}
	select {
	case p.spare <- struct{}{}:
		return
	default:
	}
	if p.threads.Add(1) > maxThreads { // calls wait in the kernel until one ends
		p.threads.Add(-1)
		p.receiving.Store(0)
		return
	}
	go g.work()
}

// watch looks for slow calls, for as long as calls keep coming.
func (g *Gate) watch() {
	p := &g.pool
	for range p.busy {
		for last := uint64(0); ; {
			time.Sleep(slowCall)
			taken := p.taken.Load()
			if p.receiving.Load() == 0 && (taken == last || g.backlog()) {
				g.relieve()
			}
			if taken == last {
				p.watching.Store(false)
				if p.receiving.Load() > 0 && p.taken.Load() == taken || !p.watching.CompareAndSwap(false, true) {
					break
				}
			}
			last = taken
		}
	}
}

func (g *Gate) backlog() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(g.listener), Events: unix.POLLIN}}, 0)
	return n > 0
}

func (g *Gate) work() {
	runtime.LockOSThread() // for good
	w := &worker{Gate: g, tid: unix.Gettid(), processes: make(map[int]*process)}
	if err := w.prepare(); err != nil {
		die(err)
	}
	p, c := &g.pool, new(Call)
	for {
		*c = Call{worker: w, opened: c.opened[:0]}
		err := w.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification))
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOENT) { // the caller was signalled first
			continue
		} else if err != nil {
			die(err)
		}
		p.taken.Add(1)
		p.receiving.Store(0)
		if p.watching.CompareAndSwap(false, true) {
			p.busy <- struct{}{}
		}
		c.handle()
		if !p.receiving.CompareAndSwap(0, 1) {
			<-p.spare
		}
	}
}

// die ends the supervisor, and the jail with it.
func die(err error) {
	fmt.Fprintln(os.Stderr, "usher: the gate failed:", err)
	os.Exit(1)
}

func (w *worker) ioctl(request uintptr, arg unsafe.Pointer) error {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(w.listener), request, uintptr(arg))
	return failure(errno)
}

func (w *worker) prepare() (err error) {
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	// A signal must not interrupt the handing over of a descriptor.
	var all unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	for _, fault := range []unix.Signal{unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, unix.SIGILL, unix.SIGTRAP} {
		all.Val[0] &^= 1 << (fault - 1)
	}
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &all, nil); err != nil {
		return err
	}
	w.ownFS = unix.Unshare(unix.CLONE_FS) == nil // containers refuse it
	w.umask = -1
	const dir = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	if w.proc, err = unix.Open("/proc", dir, 0); err == nil {
		w.fds, err = unix.Openat(w.proc, "thread-self/fd", dir, 0)
	}
	return err
}
