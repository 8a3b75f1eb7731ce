//go:build unix

package remote

import (
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/supervisor"
	"github.com/usher/usher/internal/sys/reexec"
	"github.com/usher/usher/internal/sys/wire"
)

// A Jail is a supervisor that this process started. It implements backend.Jail.
type Jail struct {
	*Client
	pid     int
	self    string
	reaped  chan struct{}
	failed  atomic.Bool // the last Apply did
	listens sync.Map    // the ports that Listen has opened
}

// A Launch says how to start a supervisor.
type Launch struct {
	Program string
	Argv    []string
	Sys     syscall.SysProcAttr
	Files   []*os.File // descriptors after reexec.SocketFD
	Stderr  *os.File   // for a wrapper's complaints; never the user's own stream
	Self    string     // as in Config
}

// Spawn starts a supervisor in a session of its own, with none of the user's
// variables or streams.
func Spawn(launch Launch) (*Jail, error) {
	near, far, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	launch.Sys.Setsid = true
	attr := &syscall.ProcAttr{Dir: "/", Env: reexec.Environ(), Sys: &launch.Sys}
	for _, f := range append([]*os.File{nil, nil, launch.Stderr, far}, launch.Files...) {
		attr.Files = append(attr.Files, f.Fd())
	}
	pid, err := syscall.ForkExec(launch.Program, launch.Argv, attr)
	runtime.KeepAlive(launch)
	if err != nil {
		near.Close()
		return nil, &os.PathError{Op: "start", Path: launch.Program, Err: err}
	}
	return Adopt(pid, near, launch.Self)
}

// Adopt takes over a child that runs a supervisor, and its socket.
func Adopt(pid int, socket *os.File, self string) (*Jail, error) {
	client, err := Connect(socket)
	if err != nil {
		go reap(pid) // it ends now that its socket is closed
		return nil, err
	}
	j := &Jail{Client: client, pid: pid, self: self, reaped: make(chan struct{})}
	go func() {
		<-client.gone // waiting earlier would tie up a thread
		reap(pid)
		close(j.reaped)
	}()
	return j, nil
}

func reap(pid int) {
	for err := error(syscall.EINTR); errors.Is(err, syscall.EINTR); {
		_, err = syscall.Wait4(pid, nil, 0, nil)
	}
}

// PID returns the process that Spawn started.
func (j *Jail) PID() int { return j.pid }

// Apply implements backend.Jail.
func (j *Jail) Apply(plan jail.Plan) error {
	_, err := j.call(supervisor.Request{Op: supervisor.OpApply, Plan: &plan}, nil)
	j.failed.Store(err != nil)
	return err
}

// Bound implements backend.Jail.
func (j *Jail) Bound(b jail.Bounds) error {
	if len(b.Groups) == 0 && b.Processes == 0 {
		return nil
	}
	_, err := j.call(supervisor.Request{Op: supervisor.OpBound, Processes: b.Processes}, nil, b.Groups...)
	return err
}

// Retire makes the supervisor end by itself, once it has no process left and
// nobody is attached.
func (j *Jail) Retire() {
	j.retired.Store(true)
	_ = j.conn.Send(supervisor.Request{Op: supervisor.OpRetire}) // it has ended already
}

// Idle reports whether the jail is known to hold no process.
func (j *Jail) Idle() bool {
	_, err := j.call(supervisor.Request{Op: supervisor.OpIdle}, nil)
	return err == nil || errors.Is(err, ErrGone)
}

// Pause implements backend.Jail.
func (j *Jail) Pause() (resume func(), err error) {
	if _, err = j.call(supervisor.Request{Op: supervisor.OpPause}, nil); errors.Is(err, ErrGone) {
		err = nil
	}
	return func() { _ = j.conn.Send(supervisor.Request{Op: supervisor.OpResume}) }, err // it may have ended
}

// Outdated implements backend.Jail.
func (j *Jail) Outdated() []jail.Plan { return nil }

// Ended is closed when the supervisor's process is no more.
func (j *Jail) Ended() <-chan struct{} { return j.reaped }

// Locate implements backend.Jail.
func (j *Jail) Locate(path string) string { return path }

// Live implements backend.Jail.
func (j *Jail) Live() bool { return true }

// Self implements backend.Jail.
func (j *Jail) Self() string { return j.self }

// Listen implements backend.Jail.
func (j *Jail) Listen(port int) (net.Listener, error) {
	files, err := j.fetch(supervisor.Request{Op: supervisor.OpListen, Port: port}, 1)
	if err != nil {
		return nil, err
	}
	defer wire.CloseAll(files)
	l, err := net.FileListener(files[0])
	if err == nil {
		j.listens.Store(l.Addr().(*net.TCPAddr).Port, true)
	}
	return l, err
}

// Socket implements backend.Network.
func (j *Jail) Socket(family, kind, protocol int) (*os.File, error) {
	files, err := j.fetch(supervisor.Request{Op: supervisor.OpSocket, Socket: [3]int{family, kind, protocol}}, 1)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

// EachNetwork implements backend.Jail.
func (j *Jail) EachNetwork(serve func(backend.Network)) { serve(j) }

// Dial implements backend.Jail. The supervisor bounds the wait.
func (j *Jail) Dial(_ context.Context, port int) (net.Conn, error) {
	files, err := j.fetch(supervisor.Request{Op: supervisor.OpDial, Port: port}, 1)
	if err != nil {
		return nil, err
	}
	defer wire.CloseAll(files)
	return net.FileConn(files[0])
}

// Attach implements backend.Jail. Give the file to Connect.
func (j *Jail) Attach() (*os.File, error) {
	files, err := j.fetch(supervisor.Request{Op: supervisor.OpAttach}, 1)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

// Holders implements backend.Jail.
func (j *Jail) Holders(dir string) []jail.Holder { return holders(j.PID(), dir) }

// RemoveIfOrphaned implements backend.Jail.
func (j *Jail) RemoveIfOrphaned(path string) {
	_ = j.conn.Send(supervisor.Request{Op: supervisor.OpOrphan, Path: path}) // a stale socket is also removed when next seen
}

// KeepOpen implements backend.Jail.
func (j *Jail) KeepOpen(f *os.File) {
	_ = j.conn.Send(supervisor.Request{Op: supervisor.OpKeepOpen}, f) // only speed is at stake
}

// Close implements backend.Jail.
func (j *Jail) Close() error {
	defer j.conn.Close()
	// The whole group, as the supervisor may be a wrapper's child.
	force := time.AfterFunc(30*time.Second, func() { _ = syscall.Kill(-j.PID(), syscall.SIGKILL) })
	defer force.Stop()
	_, err := j.call(supervisor.Request{Op: supervisor.OpClose}, nil)
	// After a failure another jail may be tried, and this one's namespaces count
	// against the user's limits for as long as its process exists.
	if errors.Is(err, ErrGone) || err == nil && j.failed.Load() {
		<-j.reaped
		return nil
	}
	return err
}
