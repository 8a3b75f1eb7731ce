package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

// A script is the console when there is no terminal. Its commands have no input.
type script struct {
	*session
	lines       *rpc.LineReader
	out, stderr io.Writer
	streams     int
}

func runScript(ctx context.Context, sb *sandbox.Sandbox, in, out, stderr *os.File) (int, error) {
	targets := []*os.File{out, stderr}
	if sameFile(out, stderr) {
		targets = targets[:1] // one pipe keeps the two in order
	}
	var reads, writes []*os.File
	for range targets {
		r, w, err := os.Pipe()
		if err != nil {
			return 0, err
		}
		defer r.Close()
		defer w.Close()
		reads, writes = append(reads, r), append(writes, w)
	}
	s, err := startSession(ctx, sb, sandbox.Command{Stdout: writes[0], Stderr: writes[len(writes)-1]})
	if err != nil {
		return 0, err
	}
	for i, target := range targets {
		s.relay(reads[i], func(text []byte) {
			if _, err := target.Write(text); err != nil {
				reads[i].Close() // the command learns that nobody reads
			}
		}, func(mark) {})
	}
	defer s.readers.Wait()
	for _, w := range writes {
		defer w.Close()
	}
	defer s.stop()
	return loop(ctx, sb, &script{s, rpc.NewLineReader(in), out, stderr, len(targets)})
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (s *script) readLine(ctx context.Context, _ bool) (string, error) {
	var line []byte
	var err error
	read := make(chan struct{})
	go func() { // standard input cannot be interrupted
		defer close(read)
		line, err = s.lines.Next()
	}()
	select {
	case <-read:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if errors.Is(err, rpc.ErrTooLong) {
		return "", badLine{err}
	} else if errors.Is(err, io.EOF) && len(line) > 0 {
		err = nil
	}
	return strings.TrimPrefix(strings.TrimSuffix(string(line), "\r"), "\uFEFF"), err
}

func (s *script) run(_ context.Context, command string) (status int, err error) {
	s.send(command)
	for ends := 0; ends < s.streams; {
		select {
		case m := <-s.marks:
			if m.ended {
				ends, status = ends+1, m.status
			}
		case <-s.exited:
			return 0, shellExit(s.status)
		}
	}
	return status, nil
}

func (s *script) say(text string)  { fmt.Fprintln(s.out, printable.Text(text)) }
func (s *script) warn(text string) { fmt.Fprintln(s.stderr, printable.Text(text)) }
