//go:build unix

// Package wire carries messages and open files between usher's own processes
// over a Unix socket. A message is a struct with no unexported field or map.
package wire

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxMessage = 16 << 20
	maxFiles   = 4
	headerSize = 4
)

// ErrFilesLost says that a message arrived whole but its files did not. The
// connection can still be used.
var ErrFilesLost = errors.New("too many open files; end some commands, or raise ulimit -n")

// A Socket is a connected Unix socket.
type Socket interface {
	io.ReadWriteCloser
	SyscallConn() (syscall.RawConn, error)
}

// A Conn can be sent on from many goroutines, and received from by one.
type Conn struct {
	Socket
	sending sync.Mutex
}

// New wraps a socket.
func New(socket Socket) *Conn { return &Conn{Socket: socket} }

// FromFile takes over a connected socket and closes f.
func FromFile(f *os.File) (*Conn, error) {
	defer f.Close()
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	if _, err = unix.Getpeername(fd); err == nil {
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return New(os.NewFile(uintptr(fd), "socket")), nil
}

// await makes a system call once the socket is ready for it.
func (c *Conn) await(ready func(syscall.RawConn, func(uintptr) bool) error, call func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	waitErr := ready(raw, func(fd uintptr) bool {
		for err = call(int(fd)); errors.Is(err, unix.EINTR); {
			err = call(int(fd))
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return cmp.Or(waitErr, err)
}

// Pair returns the two ends of a new connection.
func Pair() (near, far *os.File, err error) {
	syscall.ForkLock.RLock() // not every system can set close-on-exec at once
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// Send writes one message and copies of the files.
func (c *Conn) Send(message any, files ...*os.File) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	frame := encode(make([]byte, headerSize, 256), reflect.ValueOf(message))
	if len(frame) > maxMessage {
		return fmt.Errorf("the message is over the limit of %d MiB", maxMessage>>20)
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-headerSize))
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, f := range files {
			fds[i] = int(f.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	var n int
	err := c.await(syscall.RawConn.Write, func(fd int) (err error) {
		n, err = unix.SendmsgN(fd, frame, rights, nil, 0)
		return err
	})
	runtime.KeepAlive(files)
	if err == nil && n < len(frame) {
		_, err = c.Write(frame[n:])
	}
	return err
}

// Receive reads one message into a zero value, and returns the files that
// came with it for the caller to close.
func (c *Conn) Receive(message any) (files []*os.File, err error) {
	defer func() {
		if err != nil {
			CloseAll(files)
			files = nil
		}
	}()
	var header [headerSize]byte
	oob := make([]byte, unix.CmsgSpace(4*maxFiles))
	var n, oobn, flags int
	err = c.await(syscall.RawConn.Read, func(fd int) (err error) {
		n, oobn, flags, _, err = unix.Recvmsg(fd, header[:], oob, closeOnExec)
		return err
	})
	if err != nil {
		return nil, err
	}
	if files, err = parseRights(oob[:oobn]); err != nil {
		return files, err
	}
	if _, err := io.ReadFull(c, header[n:]); err != nil {
		return files, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxMessage {
		return files, fmt.Errorf("the message is over the limit of %d MiB", maxMessage>>20)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c, body); err != nil {
		return files, err
	}
	rest, err := decode(body, reflect.ValueOf(message).Elem())
	if err == nil && len(rest) > 0 {
		err = errMalformed
	}
	if err == nil && flags&unix.MSG_CTRUNC != 0 {
		err = ErrFilesLost
	}
	return files, err
}

func parseRights(oob []byte) ([]*os.File, error) {
	messages, err := unix.ParseSocketControlMessage(oob)
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	files := make([]*os.File, len(fds))
	for i, fd := range fds {
		if closeOnExec == 0 {
			unix.CloseOnExec(fd)
		}
		files[i] = os.NewFile(uintptr(fd), "received")
	}
	return files, err
}

// CloseAll closes each file that is not nil.
func CloseAll(files []*os.File) {
	for _, f := range files {
		if f != nil {
			f.Close()
		}
	}
}
