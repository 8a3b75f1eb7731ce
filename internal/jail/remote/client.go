//go:build unix

// Package remote is usher's end of the connection to a jail's supervisor.
package remote

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/supervisor"
	"github.com/usher/usher/internal/sys/wire"
)

// ErrGone says that the supervisor ended, and every command with it.
var ErrGone = errors.New("the sandbox has ended")

// A Client starts commands through a supervisor.
type Client struct {
	conn    *wire.Conn
	gone    chan struct{}
	retired atomic.Bool // the supervisor is expected to end after its last process

	mu        sync.Mutex
	last      uint64
	calls     map[uint64]chan answerWithFiles
	processes map[uint64]*process
	decide    func(jail.Question) jail.Answer
}

type answerWithFiles struct {
	supervisor.Reply
	files []*os.File
}

// Connect takes over a connection to a supervisor, such as one from Attach.
func Connect(socket *os.File) (*Client, error) {
	conn, err := wire.FromFile(socket)
	if err != nil {
		return nil, err
	}
	c := &Client{conn: conn, gone: make(chan struct{}), calls: make(map[uint64]chan answerWithFiles), processes: make(map[uint64]*process)}
	go c.read()
	return c, nil
}

// Close ends the connection, and the commands that still run on it.
func (c *Client) Close() error { return c.conn.Close() }

// Gone reports whether the supervisor has ended.
func (c *Client) Gone() bool {
	select {
	case <-c.gone:
		return true
	default:
		return false
	}
}

func (c *Client) read() {
	defer close(c.gone)
	for {
		var r supervisor.Reply
		files, err := c.conn.Receive(&r)
		if errors.Is(err, wire.ErrFilesLost) {
			r.Err = err.Error()
		} else if err != nil {
			return
		}
		wire.CloseAll(c.deliver(r, files))
	}
}

// deliver hands a reply to whoever waits for it, and returns the files that
// nobody takes.
func (c *Client) deliver(r supervisor.Reply, files []*os.File) []*os.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	call, p := c.calls[r.ID], c.processes[r.ID]
	switch {
	case r.Event == supervisor.Asked && r.Question != nil:
		go c.answer(r, c.decide) // the gate's threads bound these
	case r.Event == supervisor.Answered && call != nil:
		delete(c.calls, r.ID)
		if r.Err == "" {
			call <- answerWithFiles{r, files}
			return nil
		}
		delete(c.processes, r.ID)
		call <- answerWithFiles{Reply: r}
	case r.Event == supervisor.Exited && p != nil:
		delete(c.processes, r.ID)
		p.status = r.Status
		close(p.exited)
	case r.Event == supervisor.Stopped && p != nil && len(p.stopped) == 0:
		p.stopped <- struct{}{}
	}
	return files
}

// OnQuestion implements a part of backend.Jail.
func (c *Client) OnQuestion(decide func(jail.Question) jail.Answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.decide = decide
}

func (c *Client) answer(r supervisor.Reply, decide func(jail.Question) jail.Answer) {
	var answer jail.Answer
	if decide != nil {
		answer = decide(*r.Question)
	}
	_ = c.conn.Send(supervisor.Request{ID: r.ID, Op: supervisor.OpAnswer, Answer: &answer}) // the jail may have ended
}

// fetch makes a call whose answer must bring so many files.
func (c *Client) fetch(req supervisor.Request, count int) ([]*os.File, error) {
	files, err := c.call(req, nil)
	if err == nil && len(files) != count {
		wire.CloseAll(files)
		return nil, errors.New("a malformed answer; is another version of usher running this sandbox?")
	}
	return files, err
}

// call sends a request and returns the files of its answer. A process is
// registered first, as its exit can overtake the answer.
func (c *Client) call(req supervisor.Request, p *process, files ...*os.File) ([]*os.File, error) {
	answers := make(chan answerWithFiles, 1)
	c.mu.Lock()
	c.last++
	req.ID = c.last
	c.calls[req.ID] = answers
	if p != nil {
		p.id, c.processes[req.ID] = req.ID, p
	}
	c.mu.Unlock()
	if err := c.conn.Send(req, files...); err != nil {
		c.mu.Lock()
		delete(c.calls, req.ID)
		delete(c.processes, req.ID)
		c.mu.Unlock()
		if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
			return nil, ErrGone
		}
		return nil, err
	}
	var a answerWithFiles
	select {
	case a = <-answers:
	case <-c.gone:
		if len(answers) == 0 {
			return nil, ErrGone
		}
		a = <-answers
	}
	switch {
	case a.Err == "":
		return a.files, nil
	case a.Unavailable:
		return nil, &jail.UnavailableError{Cause: a.Err}
	case a.Status != 0:
		return nil, &jail.StartError{Status: a.Status, Message: a.Err}
	default:
		return nil, errors.New(a.Err)
	}
}

// Start implements jail.Starter.
func (c *Client) Start(spec jail.Spec) (jail.Process, error) {
	req := supervisor.Request{Op: supervisor.OpStart, Argv: spec.Argv, Env: spec.Env, Dir: spec.Dir, Terminal: spec.Terminal}
	var files []*os.File
	for i, f := range spec.Stdio {
		if req.Streams[i] = f != nil; f != nil {
			files = append(files, f)
		}
	}
	p := &process{client: c, exited: make(chan struct{}), stopped: make(chan struct{}, 1)}
	if _, err := c.call(req, p, files...); err != nil {
		return nil, err
	}
	return p, nil
}

// OpenTerminal implements jail.Starter.
func (c *Client) OpenTerminal() (master, slave *os.File, err error) {
	files, err := c.fetch(supervisor.Request{Op: supervisor.OpTerminal}, 2)
	if err != nil {
		return nil, nil, err
	}
	return files[0], files[1], nil
}

type process struct {
	client  *Client
	id      uint64
	status  int
	exited  chan struct{}
	stopped chan struct{}
}

func (p *process) Wait() (int, error) {
	select {
	case <-p.exited:
	case <-p.client.gone:
		select {
		case <-p.exited:
		default:
			return 0, ErrGone
		}
	}
	return p.status, nil
}

func (p *process) Signal(sig syscall.Signal) error {
	return p.send(supervisor.Request{Op: supervisor.OpSignal, Command: p.id, Signal: int(sig)})
}

func (p *process) Kill() error {
	return p.send(supervisor.Request{Op: supervisor.OpKill, Command: p.id})
}

func (p *process) send(req supervisor.Request) error {
	_, err := p.client.call(req, nil)
	if errors.Is(err, ErrGone) && p.client.retired.Load() {
		return nil
	}
	return err
}

func (p *process) Stopped() <-chan struct{} { return p.stopped }
