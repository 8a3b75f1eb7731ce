package watch

import (
	"bytes"
	"encoding/binary"
	"os"
	"path"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A notifier reports entries that come and go in directories. It uses inotify
// directly, because the last close of that descriptor takes milliseconds and
// has to be left to the jail. A nil notifier reports nothing.
type notifier struct {
	file   *os.File
	fd     int
	notice func(path string, deleted bool)
	done   chan struct{}

	mu     sync.Mutex
	dirs   map[int32]string
	missed bool
}

func newNotifier(notice func(path string, deleted bool)) *notifier {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil // the user's quota is spent, and the poll remains
	}
	n := &notifier{file: os.NewFile(uintptr(fd), "inotify"), fd: fd, notice: notice, done: make(chan struct{}), dirs: make(map[int32]string)}
	go n.read()
	return n
}

func (n *notifier) add(dir string) {
	if n == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	const mask = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW
	if id, err := unix.InotifyAddWatch(n.fd, dir, mask); err == nil {
		n.dirs[int32(id)] = dir
	} else {
		n.missed = true
	}
}

// complete reports whether every directory that was added is being watched.
func (n *notifier) complete() bool {
	if n == nil {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return !n.missed
}

func (n *notifier) read() {
	defer close(n.done)
	buffer := make([]byte, 8<<10)
	for {
		size, err := n.file.Read(buffer)
		if err != nil {
			break
		}
		n.dispatch(buffer[:size])
	}
	for range 128 { // what was queued when close was called
		size, err := unix.Read(n.fd, buffer)
		if err != nil {
			return
		}
		n.dispatch(buffer[:size])
	}
	n.notice("", false) // something outside keeps the queue full
}

func (n *notifier) dispatch(events []byte) {
	for len(events) >= unix.SizeofInotifyEvent {
		id, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
		name := string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))
		n.mu.Lock()
		dir := n.dirs[id]
		n.mu.Unlock()
		n.notice(path.Join(dir, name), mask&unix.IN_DELETE != 0) // "" after an overflow
		events = events[end:]
	}
}

func (n *notifier) close() {
	if n != nil {
		_ = n.file.SetReadDeadline(time.Now())
		<-n.done
		n.file.Close()
	}
}
