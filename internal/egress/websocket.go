package egress

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
)

// The parts of a frame's first two bytes, from RFC 6455.
const (
	frameFinal    = 0x80
	frameReserved = 0x70
	frameOpcode   = 0x0f
	frameControl  = 0x08 // set in the opcodes of close, ping and pong
	frameMasked   = 0x80

	maxShortFrame = 125
	frame16       = 126
	frame64       = 127

	maxFragment = 1 << 20 // a longer frame is passed on in fragments
)

var errBadFrame = errors.New("the server sent a WebSocket frame that cannot be redacted")

// relayWebSocket joins the client to a server that has accepted its upgrade.
func (p *Proxy) relayWebSocket(w http.ResponseWriter, resp *http.Response, redact *redactor, held *heldReply) {
	server, ok := resp.Body.(io.ReadWriteCloser)
	if !ok {
		panic(http.ErrAbortHandler)
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer client.Close()
	header := make(http.Header)
	redact.copyHeader(header, resp.Header, "")
	setUpgrade(header, "websocket")
	if _, err := client.Write(formatHead("HTTP/1.1 101 Switching Protocols", header)); err != nil {
		return
	}
	go func() {
		defer server.Close()
		_ = p.clients.catch(func() error { return held.copyRequests(server, buffered.Reader) })
	}()
	_ = redactFrames(heldWriter{client, held}, bufio.NewReader(server), redact) // the client sees the connection end
}

// redactFrames copies a server's frames, redacting each message as one text.
func redactFrames(dst io.Writer, src *bufio.Reader, redact *redactor) error {
	for {
		first, length, err := readFrameHead(src)
		if err != nil {
			return err
		}
		for more := true; more; {
			payload, err := readBytes(src, int(min(length, maxFragment)))
			if err != nil {
				return err
			}
			length -= uint64(len(payload))
			more = length > 0
			head := first
			if more {
				head &^= frameFinal
			}
			if first&frameControl != 0 { // it may come between the fragments of a message
				payload = []byte(redact.text(string(payload)))
				payload = payload[:min(len(payload), maxShortFrame)]
			} else {
				payload = redact.next(payload, head&frameFinal != 0)
			}
			if _, err := dst.Write(formatFrame(head, payload)); err != nil {
				return err
			}
			first &^= frameOpcode // the rest continues it
		}
	}
}

func readFrameHead(src *bufio.Reader) (first byte, length uint64, err error) {
	head, err := readBytes(src, 2)
	if err != nil {
		return 0, 0, err
	}
	if head[0]&frameReserved != 0 || head[1]&frameMasked != 0 || head[0]&frameControl != 0 && head[1] > maxShortFrame {
		return 0, 0, errBadFrame
	}
	switch length = uint64(head[1]); length {
	case frame16:
		var short uint16
		err = binary.Read(src, binary.BigEndian, &short)
		length = uint64(short)
	case frame64:
		err = binary.Read(src, binary.BigEndian, &length)
	}
	return head[0], length, err
}

func formatFrame(first byte, payload []byte) []byte {
	frame := []byte{first}
	switch n := len(payload); {
	case n <= maxShortFrame:
		frame = append(frame, byte(n))
	case n < 1<<16:
		frame = binary.BigEndian.AppendUint16(append(frame, frame16), uint16(n))
	default:
		frame = binary.BigEndian.AppendUint64(append(frame, frame64), uint64(n))
	}
	return append(frame, payload...)
}
