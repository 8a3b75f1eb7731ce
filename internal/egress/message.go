package egress

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var errNotHTTP = errors.New("its answer is not valid HTTP/1")

// dropHopHeaders removes the hop-by-hop headers.
func dropHopHeaders(h http.Header) {
	for _, list := range h["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range [...]string{
		"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", errorHeader,
	} {
		delete(h, name)
	}
}

// upgradeOf returns the protocol that a message switches to, or "".
func upgradeOf(h http.Header) string {
	if httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") {
		return h.Get("Upgrade")
	}
	return ""
}

func setUpgrade(h http.Header, protocol string) {
	h.Set("Connection", "Upgrade")
	h.Set("Upgrade", protocol)
}

func formatHead(line string, h http.Header) []byte {
	b := bytes.NewBuffer(make([]byte, 0, 1024))
	b.WriteString(line)
	b.WriteString("\r\n")
	_ = h.Write(b) // a Buffer does not fail
	b.WriteString("\r\n")
	return b.Bytes()
}

// A message is a parsed head whose body is still on the wire. It is framed
// anew when sent, so the next peer cannot read its length differently.
type message struct {
	line   string
	header http.Header
	from   *bufConn
	length int64 // of a body that is not chunked; may be untilEOF

	chunks  io.Reader    // a chunked body, decoded
	trailer *http.Header // filled when chunks ends
	unchunk bool         // the receiver speaks HTTP/1.0
}

func (m *message) hasBody() bool { return m.chunks != nil || m.length > 0 }

// send writes the head, and then the body as it arrives.
func (m *message) send(dst net.Conn) error {
	if m.chunks != nil {
		return m.sendChunks(dst)
	}
	if m.length > 0 && m.length != untilEOF {
		m.header.Set("Content-Length", strconv.FormatInt(m.length, 10))
	}
	early := m.from.take(m.length)
	if _, err := dst.Write(append(formatHead(m.line, m.header), early...)); err != nil {
		return err
	}
	left := m.length
	if left != untilEOF {
		left -= int64(len(early))
	}
	if left == 0 {
		return nil
	}
	m.from.expectBody()
	return copyN(dst, m.from.conn, left)
}

func (m *message) sendChunks(dst net.Conn) error {
	m.header.Del("Content-Length")
	if !m.unchunk {
		m.header.Set("Transfer-Encoding", "chunked")
		for name := range *m.trailer {
			m.header.Add("Trailer", name)
		}
	}
	if _, err := dst.Write(formatHead(m.line, m.header)); err != nil {
		return err
	}
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	for {
		m.from.expectBody()
		n, err := m.chunks.Read(buf[:])
		if n > 0 {
			chunk := net.Buffers{buf[:n]}
			if !m.unchunk {
				chunk = net.Buffers{append(strconv.AppendInt(nil, int64(n), 16), "\r\n"...), buf[:n], []byte("\r\n")}
			}
			if _, err := chunk.WriteTo(dst); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
	}
	if m.unchunk {
		return nil
	}
	dropHopHeaders(*m.trailer)
	_, err := dst.Write(formatHead("0", *m.trailer))
	return err
}
