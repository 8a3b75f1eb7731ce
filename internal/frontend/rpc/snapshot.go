package rpc

import (
	"errors"
	"fmt"
	"io"
	"os"
)

const maxSnapshot = 16 * MaxMessage

// Snapshot returns a front end's input, or a nameless copy if that is a regular
// file. The input speaks for the user, and the sandbox may be able to change
// the file while it is being read.
func Snapshot(in *os.File) (*os.File, error) {
	info, err := in.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return in, err
	}
	if info.Size() > maxSnapshot {
		return nil, fmt.Errorf("the file on standard input is over the limit of %d MiB; send it through a pipe", maxSnapshot>>20)
	}
	clone, err := os.CreateTemp("", "usher-input-")
	if err != nil {
		return nil, fmt.Errorf("copy standard input: %w", err)
	}
	removeErr := os.Remove(clone.Name())
	_, copyErr := io.Copy(clone, io.LimitReader(in, info.Size()))
	_, seekErr := clone.Seek(0, io.SeekStart)
	if err := errors.Join(removeErr, copyErr, seekErr); err != nil {
		clone.Close()
		return nil, fmt.Errorf("copy standard input: %w", err)
	}
	return clone, nil
}
