package event

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/usher/usher/internal/sys/dirs"
)

// ReadLog returns the recorded events, oldest first, of one sandbox or of all.
func ReadLog(d dirs.Dirs, name string) ([]Event, error) {
	r := &reader{path: logPath(d), name: name}
	defer r.close()
	return r.all()
}

// FollowLog calls show with the events so far, and then with the new ones, until ctx ends.
func FollowLog(ctx context.Context, d dirs.Dirs, name string, show func([]Event) error) error {
	r := &reader{path: logPath(d), name: name}
	defer r.close()
	for events, err := r.all(); ; events, err = r.next() {
		if err != nil {
			return err
		}
		if err := show(events); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// A reader keeps its place in the log, also when that is rotated.
type reader struct {
	path, name string
	file       *os.File
	partial    []byte // a line that is still being written
}

func (r *reader) close() {
	if r.file != nil {
		r.file.Close()
	}
	r.file, r.partial = nil, nil
}

func (r *reader) all() ([]Event, error) {
	earlier := &reader{path: r.path + ".1", name: r.name}
	defer earlier.close()
	old, oldErr := earlier.next()
	events, err := r.next()
	return append(old, events...), errors.Join(oldErr, err)
}

func (r *reader) next() (found []Event, err error) {
	if r.file == nil {
		if r.file, err = os.Open(r.path); errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	open, _ := r.file.Stat()
	now, _ := os.Stat(r.path)
	data, err := io.ReadAll(r.file)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", r.path, err)
	}
	data = append(r.partial, data...)
	whole := bytes.LastIndexByte(data, '\n') + 1
	if r.partial = bytes.Clone(data[whole:]); !os.SameFile(open, now) {
		r.close()
	}
	for text := range bytes.Lines(data[:whole]) {
		var line logLine
		switch {
		case json.Unmarshal(text, &line) != nil: // torn by a full disk
		case line.Version > logVersion:
			return nil, fmt.Errorf("%s was written by a newer usher; upgrade to read it", r.path)
		case r.name == "" || line.Sandbox == r.name:
			found = append(found, line.Event)
		}
	}
	return found, nil
}
