package egress

import (
	"bufio"
	"encoding/binary"
	"io"
	"net/http"
	"sync/atomic"
)

// A Hold keeps a model's replies from the agent until some work is done. The
// work begins when a request goes out, so it runs while the model thinks.
type Hold struct {
	// Applies reports whether a request asks a model for a reply, or opens a
	// WebSocket on which each message does.
	Applies func(*http.Request) bool
	// Begin starts the work, and returns a channel that its end closes.
	Begin func() <-chan struct{}
}

// A heldReply is the work that a request's reply waits for. A nil one waits for nothing.
type heldReply struct {
	hold *Hold
	done atomic.Pointer[<-chan struct{}]
}

func (p *Proxy) holdReply(r *http.Request) *heldReply {
	if p.cfg.Hold == nil || !p.cfg.Hold.Applies(r) {
		return nil
	}
	h := &heldReply{hold: p.cfg.Hold}
	if upgradeOf(r.Header) == "" {
		h.begin()
	}
	return h
}

func (h *heldReply) begin() {
	done := h.hold.Begin()
	h.done.Store(&done)
}

func (h *heldReply) wait() {
	if h == nil {
		return
	}
	if done := h.done.Load(); done != nil {
		<-*done
	}
}

// A heldWriter waits before each write.
type heldWriter struct {
	io.Writer
	held *heldReply
}

func (w heldWriter) Write(p []byte) (int, error) {
	w.held.wait()
	return w.Writer.Write(p)
}

// copyRequests copies a WebSocket client's frames, and begins the work at the
// start of each message.
func (h *heldReply) copyRequests(server io.Writer, client *bufio.Reader) error {
	if h == nil {
		_, err := io.Copy(server, client)
		return err
	}
	for {
		head, err := client.Peek(2)
		if err != nil {
			return err
		}
		if opcode := head[0] & frameOpcode; opcode != 0 && opcode&frameControl == 0 {
			h.begin()
		}
		size, length := 2, uint64(head[1]&^frameMasked)
		switch length {
		case frame16:
			size += 2
		case frame64:
			size += 8
		}
		if head, err = client.Peek(size); err != nil {
			return err
		}
		if size > 2 {
			length = binary.BigEndian.Uint64(append(make([]byte, 10-size, 8), head[2:]...))
		}
		if head[1]&frameMasked != 0 {
			size += 4
		}
		if _, err := io.CopyN(server, client, int64(min(length, 1<<62))+int64(size)); err != nil {
			return err
		}
	}
}
