package rpc

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// MaxMessage is the longest line that a front end takes in.
const MaxMessage = 16 << 20

// ErrTooLong reports a line that is longer than MaxMessage.
var ErrTooLong = errors.New("the message is over the limit of 16 MiB")

// A LineReader reads lines and never holds more than MaxMessage of one.
type LineReader struct {
	in       *bufio.Reader
	skipping bool
}

// NewLineReader returns a LineReader for r.
func NewLineReader(r io.Reader) *LineReader { return &LineReader{in: bufio.NewReaderSize(r, 64<<10)} }

// Next returns a line without its newline, valid until the next call. The last
// line may come with io.EOF. As soon as a line is too long, it returns its
// start and ErrTooLong; the next call goes on after that line.
func (l *LineReader) Next() ([]byte, error) {
	for l.skipping {
		_, err := l.in.ReadSlice('\n')
		if l.skipping = errors.Is(err, bufio.ErrBufferFull); !l.skipping && err != nil {
			return nil, err
		}
	}
	var parts [][]byte
	for size := 0; ; {
		part, err := l.in.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		more := errors.Is(err, bufio.ErrBufferFull)
		if size += len(part); size > MaxMessage {
			l.skipping = more
			return parts[0], ErrTooLong
		}
		if parts == nil && !more {
			return part, err
		}
		if parts = append(parts, bytes.Clone(part)); !more {
			return bytes.Join(parts, nil), err
		}
	}
}
