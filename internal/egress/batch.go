package egress

import (
	"net"
	"sync"
	"time"
)

const (
	smallWrite = 4 << 10
	maxBatch   = 256 << 10
)

// A batchConn joins the writes of a bulk transfer. TLS writes each record by
// itself, and a packet on loopback costs more than encrypting it. Nothing waits
// for a batch to fill: it is whatever came during the write before.
type batchConn struct {
	net.Conn
	mu      sync.Mutex
	changed sync.Cond
	pending []byte
	sending bool
	err     error
}

func newBatchConn(conn net.Conn) *batchConn {
	c := &batchConn{Conn: conn}
	c.changed.L = &c.mu
	return c
}

func (c *batchConn) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.sending && len(c.pending) >= maxBatch {
		c.changed.Wait()
	}
	switch {
	case c.err != nil:
		return 0, c.err
	case !c.sending && len(b) < smallWrite:
		c.mu.Unlock()
		defer c.mu.Lock()
		return c.Conn.Write(b)
	case !c.sending:
		c.sending = true
		go c.send()
	}
	c.pending = append(c.pending, b...)
	return len(b), nil
}

var batches = sync.Pool{New: func() any { return new([]byte) }}

func (c *batchConn) send() {
	batch := batches.Get().(*[]byte)
	defer batches.Put(batch)
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.pending) > 0 && c.err == nil {
		*batch, c.pending = c.pending, (*batch)[:0]
		c.changed.Broadcast()
		c.mu.Unlock()
		_, err := c.Conn.Write(*batch)
		c.mu.Lock()
		c.err = err
	}
	c.sending = false
	c.changed.Broadcast()
}

// flush waits until all that was written has been sent.
func (c *batchConn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.sending {
		c.changed.Wait()
	}
}

// SetWriteDeadline is for later writes only. TLS sets one as it closes.
func (c *batchConn) SetWriteDeadline(t time.Time) error {
	c.flush()
	return c.Conn.SetWriteDeadline(t)
}

func (c *batchConn) Close() error {
	c.flush()
	return c.Conn.Close()
}
