//go:build unix

package supervisor

import (
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/usher/usher/internal/sys/wire"
)

// commands tracks the supervisor's children.
type commands struct {
	spawner *spawner
	trees   *trees

	mu        sync.Mutex
	changed   sync.Cond // of childless or attached
	childless bool
	attached  int // clients besides the first
	byPID     map[int]*command
	serial    uint64
	pauses    int   // that have yet to be resumed
	stopped   []int // by those, in order
}

type command struct {
	client *client
	id     uint64 // the request that started it
	serial uint64 // marks its whole tree
	pid    int
	paused bool // its next stop is our own doing
	// stopping is set while word of a stop is on its way to the client.
	stopping atomic.Bool
}

// A client is one connection, which owns the commands that it started.
type client struct {
	*commands
	conn  *wire.Conn
	owner bool // it started the supervisor
	// marks outlive their commands, so a tree can be killed after its root ends.
	marks   map[uint64]uint64
	running map[uint64]*command
}

// maxMarks bounds how many finished commands' trees can still be killed singly.
const maxMarks = 4096

func newCommands(config Config) *commands {
	c := &commands{spawner: newSpawner(config.Self), trees: newTrees(), childless: true, byPID: make(map[int]*command)}
	c.changed.L = &c.mu
	go c.reap()
	return c
}

func (c *commands) ready() error { return <-c.spawner.ready }

func (c *commands) countAttached(delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attached += delta
	c.changed.Broadcast()
}

// awaitIdle returns when no process runs and no other client could start one.
func (c *commands) awaitIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.childless || c.attached > 0 {
		c.changed.Wait()
	}
}

// checkIdle fails if a process runs, or another client could start one. It asks
// the kernel, as the reaper may not have seen the last exit yet.
func (c *commands) checkIdle() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.byPID) == 0 && c.attached == 0 {
		pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.ECHILD) {
			return nil
		} else if pid == 0 {
			break
		}
	}
	return errors.New("processes are running")
}

func (c *commands) newClient(conn *wire.Conn, owner bool) *client {
	return &client{commands: c, conn: conn, owner: owner, marks: make(map[uint64]uint64), running: make(map[uint64]*command)}
}

func (c *client) start(req Request, files []*os.File, confiner Confiner) error {
	// The lock keeps the reaper from seeing a child before it is recorded.
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses > 0 {
		return errPaused
	}
	c.serial++
	if err := c.trees.markNext(c.serial); err != nil {
		return err
	}
	pid, err := c.spawner.spawn(req, files, confiner)
	if err != nil {
		return err
	}
	cmd := &command{client: c, id: req.ID, serial: c.serial, pid: pid}
	c.byPID[pid], c.running[req.ID], c.marks[req.ID] = cmd, cmd, cmd.serial
	if len(c.marks) > 2*maxMarks {
		maps.DeleteFunc(c.marks, func(_, serial uint64) bool { return serial+maxMarks < c.serial })
	}
	c.childless = false
	c.changed.Broadcast()
	return nil
}

func (c *client) signal(id uint64, sig syscall.Signal) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cmd := c.running[id]; cmd != nil {
		deliver(cmd.pid, sig)
	}
	return nil
}

// deliver sends a group leader a signal, and its group those that a terminal would.
func deliver(pid int, sig syscall.Signal) {
	switch sig {
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTSTP, syscall.SIGSTOP, syscall.SIGCONT:
		pid = -pid
	}
	_ = syscall.Kill(pid, sig) // it may just have exited
}

func (c *client) kill(id uint64) error {
	c.mu.Lock()
	serial, known := c.marks[id]
	if cmd := c.running[id]; cmd != nil {
		serial, known = cmd.serial, true
		_ = syscall.Kill(-cmd.pid, syscall.SIGKILL)
	}
	c.mu.Unlock()
	if !known {
		return nil
	}
	return c.trees.kill(serial)
}

func (c *client) killRunning() {
	c.mu.Lock()
	ids := slices.Collect(maps.Keys(c.running))
	c.mu.Unlock()
	for _, id := range ids {
		_ = c.kill(id) // nobody is left to tell
	}
}

// killAll ends every process that any command started.
func (c *commands) killAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if os.Getpid() != 1 {
		for pid := range c.byPID {
			_ = syscall.Kill(-pid, syscall.SIGKILL)
		}
		if c.serial > 0 {
			_ = c.trees.kill(everyTree)
		}
		return
	}
	for !c.childless {
		_ = syscall.Kill(-1, syscall.SIGKILL)
		c.changed.Wait()
	}
}

func (c *commands) reap() {
	for {
		c.mu.Lock()
		for c.childless {
			c.changed.Wait()
		}
		serial := c.serial
		c.mu.Unlock()

		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)

		c.mu.Lock()
		if errors.Is(err, syscall.ECHILD) && serial == c.serial {
			c.childless = true
			c.changed.Broadcast()
		}
		cmd := c.byPID[pid]
		if cmd != nil && !stopped(status) {
			delete(c.byPID, pid)
			delete(cmd.client.running, cmd.id)
		} else if cmd != nil && cmd.paused {
			cmd.paused = false
			cmd = nil
		}
		c.mu.Unlock()
		if cmd == nil || status.StopSignal() == syscall.SIGTRAP { // see startBounded
			continue
		}
		cmd.report(status)
	}
}

// report tells the client of a stop or an exit. A client that does not read,
// such as a suspended usher exec, must not hold up the reaper.
func (cmd *command) report(status syscall.WaitStatus) {
	send := func(event Event) {
		_ = cmd.client.conn.Send(Reply{ID: cmd.id, Event: event, Status: exitStatus(status)}) // the read loop notices a client that has gone
	}
	switch {
	case stopped(status):
		if !cmd.stopping.Swap(true) {
			go func() {
				defer cmd.stopping.Store(false)
				send(Stopped)
			}()
		}
	case cmd.client.owner:
		send(Exited) // before a retired supervisor can end
	default:
		go send(Exited)
	}
}

func exitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
