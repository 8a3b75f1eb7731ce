package core

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// A spool holds an upload that has arrived. It keeps no more in memory than any
// request may, since the client decides how long the arrival takes.
type spool struct {
	head []byte
	rest *os.File // nil if head is all of it
	size int64
}

func receive(content io.Reader) (spool, error) {
	head, err := io.ReadAll(io.LimitReader(content, MaxRequest))
	if err != nil || len(head) < MaxRequest {
		return spool{head: head, size: int64(len(head))}, err
	}
	rest, err := os.CreateTemp("", "usher-upload-")
	if err != nil {
		return spool{}, fmt.Errorf("an upload needs a writable $TMPDIR: %w", err)
	}
	// Without a name, the file goes away even if the hub is killed.
	if err := os.Remove(rest.Name()); err != nil {
		return spool{}, errors.Join(err, rest.Close())
	}
	n, err := io.Copy(rest, content)
	if err != nil {
		return spool{}, errors.Join(err, rest.Close())
	}
	return spool{head, rest, MaxRequest + n}, nil
}

func (s spool) bytes() ([]byte, error) {
	if s.rest == nil {
		return s.head, nil
	}
	whole := make([]byte, s.size)
	copy(whole, s.head)
	_, err := s.rest.ReadAt(whole[len(s.head):], 0)
	return whole, err
}

func (s spool) close() {
	if s.rest != nil {
		_ = s.rest.Close() // nothing will read it again
	}
}
