package control

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/usher/usher/internal/sys/wire"
)

// timeout bounds the wait for a sandbox's answer.
const timeout = 30 * time.Second

// ErrSuspended means that a request waits in the socket until the sandbox's
// usher is resumed.
var ErrSuspended = errors.New("it is suspended; resume it with fg")

// Ask sends a request, and returns the reply with the files that came with it.
func (a Address) Ask(req Request) (Reply, []*os.File, error) {
	var reply Reply
	socket, err := a.dial()
	if err != nil {
		return reply, nil, err
	}
	conn := wire.New(socket)
	defer conn.Close()
	_ = socket.SetDeadline(time.Now().Add(timeout))
	req.Version = version
	var files []*os.File
	if err = conn.Send(req); err == nil && suspended(socket) {
		err = ErrSuspended
	} else if err == nil {
		files, err = conn.Receive(&reply)
	}
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE):
		err = ErrEnded
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = errors.New("it does not answer")
	case err == nil && reply.Err != "":
		err = errors.New(reply.Err)
	}
	return reply, files, err
}

// An Answer is one sandbox's reply, or why it gave none.
type Answer struct {
	Reply
	Name    string
	Failure error
}

// AskAll asks several sandboxes at once, and leaves out those that have ended.
func AskAll(all []Address, req Request) []Answer {
	answers := make([]Answer, len(all))
	var asking sync.WaitGroup
	for i, a := range all {
		asking.Go(func() {
			reply, _, err := a.Ask(req)
			answers[i] = Answer{reply, a.Name, err}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(answers, func(a Answer) bool { return errors.Is(a.Failure, ErrEnded) })
}
