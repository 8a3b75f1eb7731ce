package sandbox

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/usher/usher/internal/dirs"
	"github.com/usher/usher/internal/jail/supervisor"
	"github.com/usher/usher/internal/wire"
)

// controlVersion changes when the control protocol, or the supervisor's,
// stops being one that an older usher understands.
const controlVersion = 1

// controlTimeout bounds the wait for a sandbox, which may be suspended.
const controlTimeout = 10 * time.Second

// A controlRequest asks for the sandbox's Info, and for what its fields say.
type controlRequest struct {
	Version  int
	Attach   bool
	Refusals time.Time
	Edit     *edit
}

type controlReply struct {
	Err      string
	Info     Info
	Env      []string
	Refusals []Event
	Reach    Reach
}

// Info describes a running sandbox.
type Info struct {
	Name      string    `json:"name"`
	PID       int       `json:"pid"`
	Host      string    `json:"host"`
	Seat      string    `json:"seat,omitempty"`
	Backend   string    `json:"backend"`
	Workspace string    `json:"workspace"`
	Command   []string  `json:"command,omitempty"`
	Digest    string    `json:"digest"`
	Started   time.Time `json:"started"`
	Problem   string    `json:"problem,omitempty"` // why it did not answer
}

func (s *Sandbox) serveControl(socket *controlSocket) {
	const atOnce = 64
	for slots := make(chan struct{}, atOnce); ; {
		slots <- struct{}{}
		conn, err := socket.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		go func() {
			defer func() { <-slots }()
			if err != nil { // out of descriptors, for now
				time.Sleep(time.Second)
				return
			}
			s.answer(wire.New(conn))
		}()
	}
}

func (s *Sandbox) answer(conn *wire.Conn) {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(time.Hour))
	var req controlRequest
	files, err := conn.Receive(&req)
	wire.CloseAll(files)
	if err != nil {
		return
	}
	reply := controlReply{Info: Info{
		Name: s.name, PID: os.Getpid(), Host: s.opts.Host, Seat: s.opts.Seat, Backend: s.backend.Name(),
		Workspace: s.startDir(), Command: s.opts.Command, Started: s.started,
	}}
	files = nil
	switch {
	case req.Version != controlVersion:
		reply.Err = "another version of usher runs it; restart it"
	case req.Attach:
		if f, err := s.jail.Attach(); err != nil {
			reply.Err = err.Error()
		} else {
			defer f.Close()
			files, reply.Env = []*os.File{f}, s.environ()
		}
	case req.Edit != nil:
		reply.Reach = s.applyEdit(*req.Edit)
	case !req.Refusals.IsZero():
		reply.Refusals = s.events.refusals(req.Refusals)
	default:
		reply.Info.Digest = s.Policy().Digest()
	}
	_ = conn.Send(reply, files...) // the asker has gone
}

func (a address) ask(req controlRequest) (controlReply, []*os.File, error) {
	var reply controlReply
	socket, err := a.dial()
	if err != nil {
		return reply, nil, err
	}
	conn := wire.New(socket)
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(controlTimeout))
	req.Version = controlVersion
	var files []*os.File
	if err = conn.Send(req); err == nil {
		files, err = conn.Receive(&reply)
	}
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE):
		err = errEnded
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = errors.New("it does not answer; if it is suspended, resume it with fg")
	case err == nil && reply.Err != "":
		err = errors.New(reply.Err)
	}
	return reply, files, err
}

// askAll asks several sandboxes at once, and leaves out those that have ended.
func askAll[T any](all []address, req controlRequest, read func(address, controlReply, error) T) []T {
	replies, errs := make([]controlReply, len(all)), make([]error, len(all))
	var asking sync.WaitGroup
	for i, a := range all {
		asking.Go(func() { replies[i], _, errs[i] = a.ask(req) })
	}
	asking.Wait()
	results := []T{}
	for i, a := range all {
		if !errors.Is(errs[i], errEnded) {
			results = append(results, read(a, replies[i], errs[i]))
		}
	}
	return results
}

// List returns the user's running sandboxes.
func List(d dirs.Dirs) ([]Info, error) {
	all, err := addresses(d)
	return askAll(all, controlRequest{}, func(a address, reply controlReply, err error) Info {
		if err != nil {
			return Info{Name: a.name, Problem: err.Error()}
		}
		return reply.Info
	}), err
}

// A Remote is another process's sandbox. Closing it ends the commands that
// were started through it and still run.
type Remote struct {
	Launcher
	io.Closer
	Confined bool
}

// Dial connects to the running sandbox of that name.
func Dial(d dirs.Dirs, name string) (*Remote, error) {
	all, err := addresses(d)
	if err != nil {
		return nil, err
	}
	for _, a := range all {
		if a.name != name {
			continue
		}
		reply, files, err := a.ask(controlRequest{Attach: true})
		if errors.Is(err, errEnded) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("sandbox %s: %w", name, err)
		}
		client, err := supervisor.Connect(files[0])
		if err != nil {
			return nil, err
		}
		return &Remote{Closer: client, Confined: reply.Info.Backend != supervisor.Unconfined{}.Name(), Launcher: Launcher{
			starter: client, dir: reply.Info.Workspace,
			environ: func() []string { return reply.Env },
			refusals: func(since time.Time) []Event {
				reply, _, _ := a.ask(controlRequest{Refusals: since}) // they are in the log too
				return reply.Refusals
			},
		}}, nil
	}
	return nil, fmt.Errorf("no sandbox named %q is running; usher ps lists them", name)
}
