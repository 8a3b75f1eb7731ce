package pid1

import (
	"fmt"
	"path"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/supervisor"
)

// confiner runs all mount work on one thread with a descriptor table of its own.
// Its handles on the machine's directories are therefore never in a command's
// table, not even between fork and exec, where /proc/self/fd would reach them.
// Code on that thread must not use os.File, which other threads may close.
type confiner struct {
	supervisor.NoConfiner
	work    chan func()
	mounter *mounter
}

func newConfiner(self string) (*confiner, error) {
	w := &confiner{work: make(chan func())}
	made := make(chan error)
	go func() {
		runtime.LockOSThread()
		var err error
		w.mounter, err = newMounter(self)
		made <- err
		w.loop()
	}()
	network, err := setLoopbackUp(), <-made
	if err == nil && network != nil {
		err = fmt.Errorf("bring up the jail's loopback: %w", network)
	}
	return w, err
}

func (w *confiner) loop() {
	for {
		var retry <-chan time.Time
		if w.mounter != nil && w.mounter.sealRevoked() {
			retry = time.After(50 * time.Millisecond)
		}
		select {
		case job := <-w.work:
			job()
		case <-retry:
		}
	}
}

func (w *confiner) do(job func()) {
	done := make(chan struct{})
	w.work <- func() {
		job()
		close(done)
	}
	<-done
}

// Apply implements supervisor.Confiner.
func (w *confiner) Apply(plan jail.Plan) (err error) {
	w.do(func() {
		err = supervisor.Catch(func() error { return w.mounter.apply(plan) })
	})
	return err
}

// Remove implements supervisor.Confiner.
func (w *confiner) Remove(socket string) {
	w.do(func() {
		// The whole path may be too long for a socket address.
		if enter(w.mounter.machine) != nil || unix.Chdir(path.Dir(socket)) != nil {
			return
		}
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
		// A dying usher may close its listener after its connection to us.
		for try := 0; err == nil && try < 20; try++ {
			if unix.Connect(fd, &unix.SockaddrUnix{Name: path.Base(socket)}) == unix.ECONNREFUSED {
				_ = unix.Unlink(path.Base(socket))
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
}

func setLoopbackUp() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
}
