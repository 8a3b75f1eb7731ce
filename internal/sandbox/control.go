package sandbox

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/usher/usher/internal/wire"
)

// controlVersion changes with any field of a control message or of the
// supervisor's, as they travel by position.
const controlVersion = 2

// controlTimeout bounds the wait for a sandbox's answer.
const controlTimeout = 30 * time.Second

// errSuspended means that a request waits in the socket until the sandbox's
// usher is resumed.
var errSuspended = errors.New("it is suspended; resume it with fg")

// A controlRequest asks for the sandbox's Info, and for what its fields say.
type controlRequest struct {
	Version  int
	Attach   bool
	Refusals time.Time
	Edit     *edit
	Inspect  *Question // an empty one asks for the report
}

type controlReply struct {
	Err        string
	Info       Info
	Env        []string
	Refusals   []Event
	Reach      Reach
	Inspection inspection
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

// serveControl takes requests in their order, so that changes which queued up
// while usher was suspended are made in it. No request waits for another's answer.
func (s *Sandbox) serveControl(socket *controlSocket) {
	for {
		conn, err := socket.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors, for now
			time.Sleep(time.Second)
		default:
			taken := make(chan struct{})
			go s.answer(conn, sync.OnceFunc(func() { close(taken) }))
			select {
			case <-taken:
			case <-time.After(time.Second): // its sender is stuck
			}
		}
	}
}

func (s *Sandbox) answer(socket *net.UnixConn, taken func()) {
	conn := wire.New(socket)
	defer conn.Close()
	defer taken()
	_ = socket.SetReadDeadline(time.Now().Add(controlTimeout / 2))
	var req controlRequest
	files, err := conn.Receive(&req)
	wire.CloseAll(files)
	if err != nil && req.Version == 0 {
		return
	}
	reply := controlReply{Info: Info{
		Name: s.name, PID: os.Getpid(), Host: s.opts.Host, Seat: s.opts.Seat, Backend: s.backend.Name(),
		Workspace: s.startDir(), Command: s.opts.Command, Started: s.started,
	}}
	if files = nil; err != nil || req.Version != controlVersion {
		err = errors.New("another version of usher runs it; restart it")
	} else {
		err = s.catch(func() (err error) {
			files, err = s.perform(req, &reply, taken)
			return err
		})
	}
	defer wire.CloseAll(files)
	if err != nil {
		reply.Err = err.Error()
	}
	_ = socket.SetWriteDeadline(time.Now().Add(controlTimeout / 2))
	_ = conn.Send(reply, files...) // the asker has gone
}

func (s *Sandbox) perform(req controlRequest, reply *controlReply, taken func()) (_ []*os.File, err error) {
	if req.Edit != nil {
		finish := s.beginEdit(*req.Edit)
		taken()
		reply.Reach = finish()
		return nil, nil
	}
	taken()
	switch {
	case req.Attach:
		f, err := s.jail.Attach()
		if err != nil {
			return nil, err
		}
		reply.Env = s.environ()
		return []*os.File{f}, nil
	case req.Inspect != nil:
		reply.Inspection, err = s.inspect(*req.Inspect)
	case !req.Refusals.IsZero():
		reply.Refusals = s.events.refusals(req.Refusals)
	default:
		reply.Info.Digest = s.Policy().Digest()
	}
	return nil, err
}

func (a address) ask(req controlRequest) (controlReply, []*os.File, error) {
	var reply controlReply
	socket, err := a.dial()
	if err != nil {
		return reply, nil, err
	}
	conn := wire.New(socket)
	defer conn.Close()
	_ = socket.SetDeadline(time.Now().Add(controlTimeout))
	req.Version = controlVersion
	var files []*os.File
	if err = conn.Send(req); err == nil && suspended(socket) {
		err = errSuspended
	} else if err == nil {
		files, err = conn.Receive(&reply)
	}
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE):
		err = errEnded
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = errors.New("it does not answer")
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
