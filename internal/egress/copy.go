package egress

import (
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	bufferSize = 32 << 10
	untilEOF   = math.MaxInt64

	// A splice holds a 1 MiB pipe even while it waits, and Linux shrinks all of
	// a user's new pipes once they add up to 64 MiB. So only a stream that is
	// in full flow gets one, for a burst at a time.
	maxSplices  = 16
	spliceBurst = 64 << 20
)

var (
	buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}
	splices atomic.Int32
)

// join copies both ways until both have ended. The end of one direction is
// passed on as a half-close, and a failure as a reset.
func (g *group) join(a, b net.Conn) {
	oneWay := func(dst, src net.Conn, done chan<- struct{}, otherDone <-chan struct{}) {
		defer close(done)
		err := g.catch(func() error { return copyN(dst, src, untilEOF) })
		if err == nil {
			closeWrite(dst)
			_ = dst.SetReadDeadline(time.Now().Add(stallTimeout))
			return
		}
		// A peer that stopped reading may have said why; let that through first.
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op != "read" && !errors.Is(err, net.ErrClosed) {
			select {
			case <-otherDone:
			case <-time.After(lingerTimeout):
			}
		}
		abort(dst)
		abort(src)
	}
	up, down := make(chan struct{}), make(chan struct{})
	go oneWay(b, a, up, down)
	oneWay(a, b, down, up)
	<-up
}

// copyN copies n bytes, or untilEOF. A read deadline on src ends it only if
// nothing has moved since the deadline was set.
func copyN(dst, src net.Conn, n int64) error {
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	for left, before := n, n; left > 0; {
		moved, err := copyOnce(dst, src, buf[:], left)
		left -= moved
		switch {
		case err == nil || left == 0 && errors.Is(err, io.EOF):
		case errors.Is(err, io.EOF) && n == untilEOF:
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded) && left < before:
			before = left
			_ = src.SetReadDeadline(time.Now().Add(stallTimeout))
		default:
			return err
		}
	}
	return nil
}

func copyOnce(dst, src net.Conn, buf []byte, left int64) (int64, error) {
	n, err := src.Read(buf[:min(int64(len(buf)), left)])
	if n > 0 {
		if _, err := dst.Write(buf[:n]); err != nil {
			return 0, err
		}
	}
	moved := int64(n)
	if err != nil || n < len(buf) || !isTCP(dst) || !isTCP(src) {
		return moved, err
	}
	defer splices.Add(-1)
	if splices.Add(1) > maxSplices {
		return moved, nil
	}
	more, err := io.CopyN(dst, src, min(left-moved, spliceBurst))
	return moved + more, err
}

func isTCP(c net.Conn) bool {
	_, ok := c.(*net.TCPConn)
	return ok
}

func closeWrite(c net.Conn) {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else {
		c.Close()
	}
}

// abort closes c so that its peer cannot take a cut stream for a whole one.
// It sends nothing that could block, such as the alert that closes TLS.
func abort(c net.Conn) {
	switch c := c.(type) {
	case *serverConn:
		c.forget()
		abort(c.Conn)
	case *tls.Conn:
		abort(c.NetConn())
	case *batchConn:
		abort(c.Conn)
	case *net.TCPConn:
		_ = c.SetLinger(0)
		c.Close()
	default:
		c.Close()
	}
}
