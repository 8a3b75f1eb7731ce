package egress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

var (
	errLongHead = errors.New("the headers are longer than the limit of 64 KiB")
	readers     = sync.Pool{New: func() any { return bufio.NewReader(nil) }}
)

// A bufConn is a connection from which heads are parsed within a limit, and whose
// bodies can then bypass the buffer.
type bufConn struct {
	conn      net.Conn
	r         *bufio.Reader
	readLimit int64 // how much more r may read
}

func newBufConn(conn net.Conn) *bufConn {
	w := &bufConn{conn: conn, r: readers.Get().(*bufio.Reader)}
	w.r.Reset(w)
	return w
}

// release gives back the buffer. The connection stays open. Do not defer it:
// after a panic, another goroutine may still be reading.
func (w *bufConn) release() {
	w.r.Reset(nil)
	readers.Put(w.r)
}

// Read is for w.r alone.
func (w *bufConn) Read(b []byte) (int, error) {
	if w.readLimit <= 0 {
		return 0, errLongHead
	}
	n, err := w.conn.Read(b[:min(int64(len(b)), w.readLimit)])
	w.readLimit -= int64(n)
	return n, err
}

func (w *bufConn) expectHead(within time.Duration) {
	w.readLimit = maxHead
	_ = w.conn.SetReadDeadline(time.Now().Add(within))
}

func (w *bufConn) expectBody() {
	w.readLimit = untilEOF
	_ = w.conn.SetReadDeadline(time.Now().Add(stallTimeout))
}

// take removes up to n bytes from the buffer. They last until the next read.
func (w *bufConn) take(n int64) []byte {
	b, _ := w.r.Peek(int(min(n, int64(w.r.Buffered()))))
	_, _ = w.r.Discard(len(b))
	return b
}

// tunnel joins two connections, starting with what each has read ahead.
func (g *group) tunnel(a, b *bufConn) {
	for _, way := range [][2]*bufConn{{a, b}, {b, a}} {
		dst, src := way[0], way[1]
		_ = src.conn.SetReadDeadline(time.Time{})
		if early := src.take(untilEOF); len(early) > 0 {
			if _, err := dst.conn.Write(early); err != nil {
				return
			}
		}
	}
	g.join(a.conn, b.conn)
}

// refuse answers an HTTP client, and ends the connection.
func (w *bufConn) refuse(f *failure) {
	text := f.Error()
	w.closeWith(fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n%s: %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\nusher: %s\n",
		f.status, f.statusText(), errorHeader, text, len("usher: \n")+len(text), text))
}

// closeWith sends a final message. It then reads on for a moment, because closing with
// unread input resets the connection and the client may lose the message.
func (w *bufConn) closeWith(last []byte) {
	_ = w.conn.SetWriteDeadline(time.Now().Add(requestTimeout))
	if _, err := w.conn.Write(last); err != nil {
		return
	}
	closeWrite(w.conn)
	_ = w.conn.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.Copy(io.Discard, w.conn)
}
