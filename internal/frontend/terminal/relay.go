//go:build unix

// Package terminal joins the user's terminal to one inside a jail. The real
// terminal never enters a jail, where a command could type into it or go on
// reading it after its end.
package terminal

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// An Overlay stands between the two terminals, and may take the user's over.
type Overlay interface {
	// Writer gets the command's output.
	io.Writer
	// Input returns what the command is to get of some input. Until then it can
	// take more from next, which returns none after the wait, and an error at the end.
	Input(typed []byte, next func(wait time.Duration) ([]byte, error)) []byte
}

// A Relay copies between the user's terminal and the master of a jail's.
type Relay struct {
	outer, output *os.File
	opened        bool // outer is ours to close
	master        *os.File
	overlay       Overlay
	// whole means that the command has the terminal to itself. In a pipeline
	// or a script others use it too, so it is taken only when the command asks.
	whole bool

	wakeR, wakeW *os.File
	copying      sync.WaitGroup
	closing      atomic.Bool

	mu       sync.Mutex
	saved    *term.State // while the user's terminal is raw
	released bool
}

// tick is how often the relay looks for what no signal announces: a move to
// the foreground, or a command that wants single keys.
const tick = 50 * time.Millisecond

// New gives the jail's terminal the modes and size of the user's, and takes
// over the master. At least one of stdio must be a terminal.
func New(master *os.File, stdio [3]*os.File) (*Relay, error) {
	r := &Relay{master: master, whole: IsTerminal(stdio[0]) && IsTerminal(stdio[1])}
	r.outer = stdio[slices.IndexFunc(stdio[:], IsTerminal)]
	if r.output = r.outer; IsTerminal(stdio[1]) {
		r.output = stdio[1]
	} else if IsTerminal(stdio[2]) {
		r.output = stdio[2]
	}
	if r.outer != stdio[0] { // the others may not be open for reading
		if tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0); err == nil {
			r.outer, r.opened = tty, true
		}
	}
	modes, err := unix.IoctlGetTermios(int(r.outer.Fd()), getModes)
	if err == nil && r.foreground() && (r.whole || plain(modes)) { // else the modes are another program's
		err = unix.IoctlSetTermios(int(master.Fd()), setModes, modes)
	}
	if err == nil {
		r.wakeR, r.wakeW, err = os.Pipe()
	}
	if err == nil && max(r.wakeR.Fd(), master.Fd(), r.outer.Fd()) > maxDescriptor {
		err = errors.New("usher has too many open files to relay a terminal; start it with fewer")
	}
	r.Resize()
	return r, err
}

// Lay puts an overlay in place, before Start. It calls overlay with the two
// terminals only if the command has the user's to itself.
func (r *Relay) Lay(overlay func(outer, master *os.File) Overlay) {
	if r.whole {
		r.overlay = overlay(r.output, r.master)
	}
}

// Start begins copying.
func (r *Relay) Start() {
	r.adjust()
	r.copying.Go(r.copyInput)
	r.copying.Go(r.copyOutput)
}

// Resize gives the jail's terminal the size of the user's.
func (r *Relay) Resize() {
	if size, err := unix.IoctlGetWinsize(int(r.outer.Fd()), unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(int(r.master.Fd()), unix.TIOCSWINSZ, size)
	}
}

// Release gives the user's terminal back while f runs.
func (r *Relay) Release(f func()) {
	r.setReleased(true)
	f()
	r.setReleased(false)
	r.Resize()
}

func (r *Relay) setReleased(released bool) {
	r.mu.Lock()
	r.released = released
	r.mu.Unlock()
	r.adjust()
}

// Close copies the last output and restores the user's terminal.
func (r *Relay) Close() {
	r.closing.Store(true)
	r.wakeW.Close()
	r.copying.Wait()
	r.setReleased(true)
	r.wakeR.Close()
	r.master.Close()
	if r.opened {
		r.outer.Close()
	}
}

func (r *Relay) foreground() bool {
	group, err := unix.IoctlGetInt(int(r.outer.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err != nil || group == own // with no job control there is no background
}

// plain reports whether a terminal edits and echoes whole lines.
func plain(modes *unix.Termios) bool {
	return modes.Lflag&(unix.ICANON|unix.ECHO) == unix.ICANON|unix.ECHO
}

// IsPlain reports whether a terminal is in that mode now.
func IsPlain(f *os.File) bool {
	modes, err := unix.IoctlGetTermios(int(f.Fd()), getModes)
	return err == nil && plain(modes)
}

// adjust puts the user's terminal in the mode that is due. It reports whether
// input is ours to read, and whether it comes as single keys.
func (r *Relay) adjust() (reading, raw bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	reading = !r.released && r.foreground()
	raw = reading && (r.whole || !IsPlain(r.master))
	if raw && r.saved == nil {
		r.saved, _ = term.MakeRaw(int(r.outer.Fd())) // it fails only once the terminal is gone
	} else if !raw && r.saved != nil {
		if r.foreground() {
			_ = term.Restore(int(r.outer.Fd()), r.saved)
		}
		r.saved = nil
	}
	// A pager further down the pipeline may be reading keys.
	return reading && (raw || IsPlain(r.outer)), raw
}

// await reports whether f has something to read, or has ended, within a wait.
func (r *Relay) await(f *os.File, wait time.Duration) bool {
	fd := -1
	if f != nil {
		fd = int(f.Fd())
	}
	return readable(fd, int(r.wakeR.Fd()), wait)
}

func (r *Relay) copyInput() {
	_ = unix.SetNonblock(int(r.master.Fd()), true) // a command that reads nothing must not block Close
	for buffer := make([]byte, 4096); !r.closing.Load(); {
		if reading, _ := r.adjust(); !reading {
			r.await(nil, tick)
			continue
		}
		if !r.await(r.outer, tick) || r.closing.Load() {
			continue
		}
		reading, raw := r.adjust()
		if !reading {
			continue
		}
		n, err := unix.Read(int(r.outer.Fd()), buffer)
		switch {
		case errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN):
		case err != nil || n == 0 && raw:
			return
		case n == 0:
			r.send([]byte{'D' & 0x1f}, false)
			r.await(nil, tick)
		case r.overlay != nil:
			r.send(r.overlay.Input(buffer[:n], r.next), false)
		default:
			r.send(buffer[:n], !raw)
		}
	}
}

// next reads for the overlay.
func (r *Relay) next(wait time.Duration) ([]byte, error) {
	ready := r.await(r.outer, wait)
	if reading, _ := r.adjust(); !reading || r.closing.Load() {
		return nil, io.EOF
	} else if !ready {
		return nil, nil
	}
	buffer := make([]byte, 4096)
	switch n, err := unix.Read(int(r.outer.Fd()), buffer); {
	case errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN):
		return nil, nil
	case err != nil || n == 0:
		return nil, io.EOF
	default:
		return buffer[:n], nil
	}
}

// send types into the jail's terminal. A line that the user's terminal has
// already edited and echoed must not be so again.
func (r *Relay) send(input []byte, edited bool) {
	master := int(r.master.Fd())
	if modes, err := unix.IoctlGetTermios(master, getModes); err == nil && !r.whole && (modes.Lflag&unix.EXTPROC != 0) != edited {
		modes.Lflag ^= unix.EXTPROC
		_ = unix.IoctlSetTermios(master, setModes, modes)
	}
	for len(input) > 0 && !r.closing.Load() {
		n, err := unix.Write(master, input)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			r.await(nil, time.Millisecond)
			continue
		} else if err != nil {
			return
		}
		input = input[n:]
	}
}

func (r *Relay) copyOutput() {
	master := int(r.master.Fd())
	_ = unix.SetNonblock(master, true)
	output := io.Writer(r.output)
	if r.overlay != nil {
		output = r.overlay
	}
	// What the command left in the background cannot keep us here for ever.
	const lastOutput = 1 << 20
	for buffer, left := make([]byte, 32<<10), lastOutput; left > 0; {
		closing := r.closing.Load()
		n, err := unix.Read(master, buffer)
		switch {
		case n > 0:
			if !r.whole {
				r.adjust() // a prompt often comes right after echo is turned off
			}
			_, _ = output.Write(buffer[:n]) // if it is gone, SIGHUP tells the command
			if closing {
				left -= n
			}
		case errors.Is(err, unix.EINTR):
		case closing:
			return
		case errors.Is(err, unix.EAGAIN):
			r.await(r.master, time.Hour)
		default: // nobody has the terminal open just now
			r.await(nil, tick)
		}
	}
}
