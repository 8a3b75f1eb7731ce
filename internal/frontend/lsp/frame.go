package lsp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/usher/usher/internal/frontend/rpc"
)

// maxSkipped is the longest body that is read to its end, so that its refusal
// can carry the request's id. A larger length is taken for a broken header.
const maxSkipped = 16 * rpc.MaxMessage

// newConn returns a connection on which each message follows a header.
func newConn(in io.Reader, out io.Writer) *rpc.Conn {
	lines := &unframer{in: bufio.NewReader(in)}
	conn := rpc.NewConn(lines, framer{out})
	lines.refuse = func(problem string) { conn.Queued.Fail(rpc.NoID(), rpc.Errorf(rpc.CodeInvalidRequest, "%s", problem)) }
	return conn
}

// A framer puts a header before each write.
type framer struct{ out io.Writer }

func (f framer) Write(body []byte) (int, error) {
	_, err := f.out.Write(append(fmt.Appendf(nil, "Content-Length: %d\r\n\r\n", len(body)), body...))
	return len(body), err
}

// An unframer gives the body of each message as one line. It holds none of
// them, so the connection's limit on a line is the limit on a message.
type unframer struct {
	in     *bufio.Reader
	refuse func(problem string)
	left   int  // of the current body
	open   bool // that body's line has not been ended
}

func (u *unframer) Read(p []byte) (n int, err error) {
	if u.left == 0 && u.open {
		u.open = false
		return copy(p, "\n"), nil
	}
	if u.left == 0 {
		if u.left, err = u.header(); err != nil {
			return 0, err
		}
		u.open = true
	}
	n, err = u.in.Read(p[:min(len(p), u.left)])
	u.left -= n
	for i, c := range p[:n] {
		if c == '\n' {
			p[i] = '\r' // the same to JSON, within a string and outside one
		}
	}
	return n, err
}

// header returns the length of the next body. After a broken header it
// complains once, and skips ahead to a sound one.
func (u *unframer) header() (length int, err error) {
	const field = "content-length:"
	started, refused := false, false
	refuse := func(problem string) {
		if !refused {
			u.refuse(problem)
		}
		refused = true
	}
	for {
		line, err := u.line()
		if err != nil {
			return 0, err
		}
		// What is left of a body whose length was wrong can precede the field.
		at := bytes.LastIndex(line, []byte(field))
		switch {
		case at >= 0:
			length, err = strconv.Atoi(string(bytes.TrimSpace(line[at+len(field):])))
			if err != nil || length < 1 || length > maxSkipped {
				length = 0
				refuse(fmt.Sprintf("Content-Length must be a number of bytes, from 1 to the limit of %d MiB", rpc.MaxMessage>>20))
			}
		case len(line) == 0 && length > 0:
			return length, nil
		case len(line) == 0 && started, len(line) > 0 && line[0] == '{':
			refuse("each message needs a Content-Length header before it")
		}
		started = started || len(line) > 0
	}
}

// line returns the next line in lower case, or only the end of a long one.
func (u *unframer) line() ([]byte, error) {
	var before []byte
	for {
		part, err := u.in.ReadSlice('\n')
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.ToLower(bytes.TrimSpace(append(before, part...))), err
		}
		before = append(before[:0], part...)
	}
}
