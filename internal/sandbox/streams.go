package sandbox

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/usher/usher/internal/sys/panics"
)

// streams joins a command's standard streams to the caller's.
type streams struct {
	inside [3]*os.File
	made   []*os.File                   // those of inside that are ours to close
	feed   func()                       // starts the input
	ends   []func()                     // each runs after the command has exited
	bug    atomic.Pointer[panics.Error] // in the caller's reader or writer
}

func connectStreams(cmd Command) (*streams, error) {
	s := &streams{feed: func() {}}
	err := s.input(cmd.Stdin, cmd.Terminal)
	if err == nil {
		s.inside[1], err = s.output(cmd.Stdout, cmd.Terminal)
	}
	if s.inside[2] = s.inside[1]; err == nil && !sameWriter(cmd.Stdout, cmd.Stderr) {
		s.inside[2], err = s.output(cmd.Stderr, cmd.Terminal)
	}
	if err != nil {
		s.release()
		s.finish()
	}
	return s, err
}

func sameWriter(a, b io.Writer) bool { return a != nil && reflect.TypeOf(a).Comparable() && a == b }

// direct returns the file to hand in for a stream, or false if the stream has
// to go through a pipe. Through /proc/self/fd a command can open any file that
// it holds again, with more access, so only harmless kinds are handed in.
func direct(stream any, terminal, output bool) (*os.File, bool) {
	f, ok := stream.(*os.File)
	if !ok {
		return nil, stream == nil
	}
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, true
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0, output && info.Mode().IsRegular():
		return f, true
	case info.Mode()&fs.ModeCharDevice == 0:
		return nil, false
	case terminal && term.IsTerminal(int(f.Fd())):
		return f, true
	}
	null, err := os.Stat(os.DevNull)
	return nil, err == nil && os.SameFile(info, null)
}

func (s *streams) input(from io.Reader, terminal bool) error {
	if f, ok := direct(from, terminal, false); ok {
		s.inside[0] = f
		return nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	s.inside[0] = r
	fed := make(chan int, 1) // what was read and never sent
	feeding := false
	s.feed = func() {
		feeding = true
		go func() {
			defer close(fed)
			defer panics.Recover(s.bug.Store)
			fed <- feed(w, from)
		}()
	}
	s.ends = append(s.ends, func() {
		defer r.Close()
		w.Close()
		if f, ok := from.(*os.File); ok && feeding && isRegular(f) {
			// Leave the file where the command stopped reading, as a shell's loop expects.
			unsent := int64(<-fed)
			unread, _ := io.Copy(io.Discard, r)
			_, _ = f.Seek(-unread-unsent, io.SeekCurrent)
		}
	})
	return nil
}

func feed(w *os.File, from io.Reader) (unsent int) {
	defer w.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		if sent, err := w.Write(buffer[:n]); err != nil || readErr != nil {
			return n - sent
		}
	}
}

func isRegular(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}

// lateOutput is how long a command's children may go on writing after its exit.
const lateOutput = 50 * time.Millisecond

func (s *streams) output(to io.Writer, terminal bool) (*os.File, error) {
	if f, ok := direct(to, terminal, true); ok {
		return f, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.made = append(s.made, w)
	copied := make(chan struct{})
	go func() {
		defer r.Close()
		lingering := s.copyOutput(to, r)
		close(copied)
		if lingering { // a closed pipe would kill a server left in the background
			_, _ = io.Copy(io.Discard, r)
		}
	}()
	s.ends = append(s.ends, func() {
		_ = r.SetReadDeadline(time.Now().Add(lateOutput)) // it fails only if the copy is over
		<-copied
	})
	return w, nil
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// copyOutput copies until the end of the pipe, or until its deadline and then
// what is still in it. It reports whether a writer remains.
func (s *streams) copyOutput(to io.Writer, r *os.File) (lingering bool) {
	defer panics.Recover(s.bug.Store)
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{r}, buffer[:])
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	_ = r.SetReadDeadline(time.Time{})
	raw, err := r.SyscallConn()
	const largestPipe = 1 << 20
	for left, n := largestPipe, 1; err == nil && left > 0 && n > 0; left -= n {
		err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer[:]) })
		if err == nil && n > 0 {
			_, err = to.Write(buffer[:n])
		}
	}
	return true
}

// release closes our copies of what the command now holds.
func (s *streams) release() {
	for _, f := range s.made {
		f.Close()
	}
}

func (s *streams) finish() {
	for _, end := range s.ends {
		end()
	}
}
