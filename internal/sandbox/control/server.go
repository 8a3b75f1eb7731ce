package control

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/usher/usher/internal/sandbox/event"
	"github.com/usher/usher/internal/sys/wire"
)

// A Handler does what must keep a request's place in the order of requests, and
// returns the rest of the work, for which no other request waits.
type Handler func(Request) (finish func() (Reply, []*os.File, error))

// Serve takes requests in their order, so that changes which queued up while
// usher was suspended are made in it.
func (s *Socket) Serve(handle Handler, events *event.Bus) {
	for {
		conn, err := s.listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors, for now
			time.Sleep(time.Second)
		case isConfined(conn):
			conn.Close()
		default:
			taken := make(chan struct{})
			go answer(conn, handle, events, sync.OnceFunc(func() { close(taken) }))
			select {
			case <-taken:
			case <-time.After(time.Second): // its sender is stuck
			}
		}
	}
}

func answer(socket *net.UnixConn, handle Handler, events *event.Bus, taken func()) {
	conn := wire.New(socket)
	defer conn.Close()
	defer taken()
	_ = socket.SetReadDeadline(time.Now().Add(timeout / 2))
	var req Request
	files, err := conn.Receive(&req)
	wire.CloseAll(files)
	if err != nil && req.Version == 0 {
		return
	}
	var reply Reply
	var out []*os.File
	if err != nil || req.Version != version {
		err = errors.New("another version of usher runs it; restart it")
	} else {
		err = events.Catch(func() (err error) {
			finish := handle(req)
			taken()
			reply, out, err = finish()
			return err
		})
	}
	defer wire.CloseAll(out)
	if err != nil {
		reply.Err = err.Error()
	}
	_ = socket.SetWriteDeadline(time.Now().Add(timeout / 2))
	_ = conn.Send(reply, out...) // the asker has gone
}
